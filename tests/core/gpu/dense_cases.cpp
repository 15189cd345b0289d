#include <cmath>

#include "comparison.h"
#include "ops/dense/copy.h"
#include "ops/dense/formulas.h"
#include "ops/dense/indexed.h"
#include "ops/dense/matmul.h"

namespace sparsel::test {
namespace {

using dense::Function;
using dense::Reduction;

constexpr std::array kAllTypes{DType::kBool,    DType::kUInt8,  DType::kInt8,    DType::kInt16,
                               DType::kInt32,   DType::kInt64,  DType::kFloat16, DType::kBFloat16,
                               DType::kFloat32, DType::kFloat64};
constexpr std::array kOneOfEachSize{DType::kInt8, DType::kFloat16, DType::kFloat32,
                                    DType::kFloat64};
constexpr std::array kOneOfEachArithmetic{DType::kFloat32, DType::kFloat64, DType::kInt64};

/// A bool gets only 0 and 1.
Data small_numbers(DType dtype, const Shape& shape, uint64_t seed = 0) {
  Data data = whole_numbers(dtype, shape, seed);
  for (int64_t at = 0; dtype == DType::kBool && at < data.size(); ++at) {
    data.set(at, data.get(at) > 2 ? 1 : 0);
  }
  return data;
}

/// Each operand takes the special numbers at a pace of its own, so that every pair of them meets.
Data awkward_numbers(DType dtype, int operand) {
  constexpr std::array<double, 9> kNumbers{0, 1, -1, 0.375, -2.5, 7.25, INFINITY, -INFINITY, NAN};
  constexpr int kCount = kNumbers.size();
  Data data = whole_numbers(dtype, {kCount * kCount + 2}, operand);
  for (int at = 0; data.is_float() && at < kCount * kCount; ++at) {
    data.set(at, kNumbers[(at * operand + at / kCount) % kCount]);
  }
  return data;
}

void compare_functions(Comparison& comparison) {
  for (int number = 0; number < dense::kFunctionCount; ++number) {
    const auto function = static_cast<Function>(number);
    const auto body = [&](Side& side) {
      for (const DType dtype : kOneOfEachArithmetic) {
        if (dtype == DType::kInt64 && !dense::takes_integers(function)) continue;
        const int arity = function == Function::kSum ? 3 : dense::arity_of(function);
        std::vector<View> operands;
        operands.reserve(arity);
        for (int at = 0; at < arity; ++at) operands.push_back(side(awkward_numbers(dtype, at)));
        dense::map(side, {function, 2, -3}, operands, side(awkward_numbers(dtype, 0)));
      }
    };
    comparison.run(joined("map of function ", number), body, Match::kRounded);
  }
}

void compare_maps(Comparison& comparison) {
  for (const DType from : kAllTypes) {
    comparison.run(joined("map from ", from), [&](Side& side) {
      const View x = side(small_numbers(from, {22}));
      for (const DType to : kAllTypes) {
        dense::map(side, {Function::kAffine, from < DType::kFloat16 ? 2 : 1.5, 0}, {x},
                   side(Data(to, {22})));
      }
    });
  }
  comparison.run("map beyond the integers", [](Side& side) {
    const View x = side(awkward_numbers(DType::kFloat32, 1));
    for (const DType to : {DType::kBool, DType::kInt32, DType::kInt64}) {
      dense::map(side, Function::kIdentity, {x}, side(Data(to, x.shape())));
    }
  });
  for (const DType dtype : kFloatTypes) {
    for (const int64_t width : {1, 5, 8}) {
      comparison.run_and_abuse(
          joined("map with broadcasts, ", dtype, ", width ", width), [&](Side& side) {
            const View column = side(small_numbers(dtype, {7, 1}, 1));
            const View row = side(small_numbers(DType::kFloat32, {3, 1, 1, width}, 2));
            const MutableView whole = side(small_numbers(dtype, {3, 5, 7, width}));
            dense::map(side, Function::kNormalize,
                       {whole, column, row, side(small_numbers(dtype, {}, 3))}, whole);
            const View chosen = side(small_numbers(DType::kBool, {5, 1, width}));
            dense::map(side, Function::kSelect, {chosen, whole, column}, whole);
          });
    }
  }
}

/// Mostly 1 and -1, so that products stay exact too, and extremes have ties.
Data terms_of(DType dtype, const Shape& shape) {
  Data data = small_numbers(dtype, shape);
  if (dtype == DType::kBool) return data;
  for (int64_t at = 0; at < data.size(); ++at) data.set(at, data.get(at) < 0 ? -1 : 1);
  for (const int64_t at : random_ids(8, data.size())) data.set(at, at % 2 == 0 ? 2 : -2);
  return data;
}

void compare_reduction(Comparison& comparison, DType dtype, const Shape& shape, bool has_nan) {
  Data terms = terms_of(dtype, shape);
  for (const int64_t at : random_ids(has_nan ? 3 : 0, terms.size(), 1)) terms.set(at, NAN);
  const Shape kept{shape[0], shape[2]};
  const auto body = [&](Side& side) {
    const View x = side(terms);
    for (const Reduction reduction : {Reduction::kSum, Reduction::kMean, Reduction::kProduct,
                                      Reduction::kMaximum, Reduction::kMinimum}) {
      dense::reduce(side, reduction, x, 0b010, side(Data(dtype, kept)));
    }
    dense::reduce(side, Reduction::kSum, x, 0b101, side(Data(DType::kFloat64, {shape[1]})));
    dense::locate(side, Reduction::kMaximum, x, 1, side(Data(DType::kInt64, kept)));
    dense::locate(side, Reduction::kMinimum, x, 1, side(Data(DType::kInt32, kept)));
  };
  comparison.run(joined("reduce, ", dtype, shape, has_nan ? ", with NaN" : ""), body);
}

void compare_reductions(Comparison& comparison) {
  for (const Shape& shape :
       {Shape{70, 3, 1}, Shape{9, 128, 1}, Shape{2, 4099, 1}, Shape{1, 16400, 1}, Shape{3, 2, 132},
        Shape{1, 140, 33}, Shape{2, 1100, 3}, Shape{1, 600, 20}}) {
    compare_reduction(comparison, DType::kFloat32, shape, shape[0] == 2);
  }
  compare_reduction(comparison, DType::kInt32, {1, 4200, 1}, false);
  for (const DType dtype : kAllTypes) compare_reduction(comparison, dtype, {2, 12, 4}, false);
  if (comparison.is_large()) {
    for (const Shape& shape :
         {Shape{1, 1 << 23, 1}, Shape{1, 40'000, 256}, Shape{40'000, 100, 1}}) {
      compare_reduction(comparison, DType::kFloat32, shape, false);
    }
  }

  // Sums of fractions show their order in their last bits, which no address may change.
  const std::string name = "reduce at another address";
  const auto sums = [](bool misaligned) {
    Side side(true, {.misaligned = misaligned});
    const View x = side(fractions(DType::kFloat32, {12, 100}));
    dense::reduce(side, Reduction::kSum, x, 0b01, side(Data(DType::kFloat32, {100})));
    dense::reduce(side, Reduction::kSum, x, 0b10, side(Data(DType::kFloat32, {12})));
    return side.finish();
  };
  comparison.check(name,
                   [&] { comparison.expect_same(name, sums(true), sums(false), Match::kExact); });
}

/// Neighbours differ, also in one byte.
Data distinct_numbers(DType dtype, const Shape& shape) {
  return Data(random_ids(shape.elements(), 120), dtype).reshaped(shape);
}

void compare_copies(Comparison& comparison, DType dtype) {
  const auto run = [&](std::string_view what, const Shape& extent, const dense::Walk& from,
                       const dense::Walk& to) {
    comparison.run_and_abuse(joined("copy, ", what, ", ", dtype), [&](Side& side) {
      const Shape room{2 * extent.elements() + 64};
      dense::copy(side, extent, side(distinct_numbers(dtype, room)), from, side(Data(dtype, room)),
                  to);
    });
  };
  run("whole", {37}, {3, {1}}, {0, {1}});
  run("rows", {41, 32}, {16, {48, 1}}, {0, {64, 1}});
  run("odd rows", {3, 5, 6}, {0, {60, 12, 1}}, {2, {30, 6, 1}});
  run("tiled and reversed", {4, 9}, {16, {0, -2}}, {0, {9, 1}});
  run("transposed", {2, 35, 33}, {0, {1155, 1, 35}}, {1, {1200, 34, 1}});
  run("transposed with a short side", {3, 50}, {0, {1, 3}}, {0, {50, 1}});
}

void compare_gathers(Comparison& comparison, DType dtype) {
  for (const int64_t width : {0, 1, 20}) {
    comparison.run_and_abuse(joined("gather, ", dtype, ", width ", width), [&](Side& side) {
      const View ids = side(Data(random_ids(14, 5), kIndexTypes[width % 2]).reshaped({2, 7}));
      const View table = side(distinct_numbers(dtype, {2, 3, 5, width}));
      const MutableView out = side(Data(dtype, {2, 3, 7, width}));
      try {
        dense::gather(side, table, ids, out);
      } catch (const std::out_of_range&) {  // What a refused gather leaves in `out` is open.
        dense::map(side, Function::kConstant, {}, out);
        throw;
      }
    });
  }
}

void scatter_slices(Side& side, dense::Update update, DType dtype, const Ids& ids,
                    const Shape& table, bool is_scalar = false) {
  const View rows = side(Data(ids, kIndexTypes[table[1] % 2]));
  const Shape shape{length_of(ids), table[1]};
  const Data values = is_scalar || shape.elements() == 0
                          ? small_numbers(dtype, is_scalar ? Shape{} : shape)
                          : terms_of(dtype, shape);
  const MutableView target = side(small_numbers(dtype, table, 1));
  dense::scatter(side, update, target, rows, side(values));
}

void compare_scatters(Comparison& comparison) {
  using dense::Update;
  const Pattern runs({70, 0, 1, 200, 2, 127, 64}, 9);
  for (const Update update : {Update::kAssign, Update::kAdd, Update::kSubtract, Update::kMultiply,
                              Update::kDivide, Update::kMinimum, Update::kMaximum}) {
    for (const DType dtype : {DType::kFloat32, DType::kBFloat16, DType::kFloat64, DType::kInt32}) {
      if (update == Update::kDivide && dtype == DType::kInt32) continue;
      comparison.run(joined("scatter ", static_cast<int>(update), ", ", dtype), [&](Side& side) {
        scatter_slices(side, update, dtype, runs.row, {8, 4});
        scatter_slices(side, update, dtype, runs.col, {9, 3});
        scatter_slices(side, update, dtype, {2, 0, 2}, {3, 4}, true);
      });
    }
  }
  for (const Pattern& pattern : comparison.patterns()) {
    comparison.run("scatter", pattern, [&](Side& side) {
      scatter_slices(side, Update::kAdd, DType::kFloat32, pattern.row, {pattern.m(), 8});
      scatter_slices(side, Update::kAssign, DType::kFloat16, pattern.col, {pattern.n, 1});
      scatter_slices(side, Update::kAdd, DType::kFloat32, pattern.col, {pattern.n, 0});
    });
  }
}

/// The CPU's BLAS for these cases. The back end gives it only row-major matrices.
template <class T>
void plain_gemm(int /*order*/, int transpose_a, int transpose_b, int m, int n, int k, T alpha,
                const T* a, int lda, const T* b, int ldb, T beta, T* c, int ldc) {
  constexpr int kNoTranspose = 111;
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      T sum = 0;
      for (int64_t at = 0; at < k; ++at) {
        sum += a[transpose_a == kNoTranspose ? i * lda + at : at * lda + i] *
               b[transpose_b == kNoTranspose ? at * ldb + j : j * ldb + at];
      }
      c[i * ldc + j] = alpha * sum + (beta == 0 ? 0 : beta * c[i * ldc + j]);
    }
  }
}

void compare_matrix_products(Comparison& comparison, DType dtype, int64_t m, int64_t n, int64_t k) {
  for (int form = 0; form < 8; ++form) {
    const bool transpose_a = (form & 1) != 0;
    const bool transpose_b = (form & 2) != 0;
    const bool is_fused = (form & 4) != 0;
    const auto body = [&](Side& side) {
      const Shape a = transpose_a ? Shape{2, 1, k, m} : Shape{2, 1, m, k};
      const int64_t count = form % 3 == 0 ? 1 : 3;
      const Shape b = transpose_b ? Shape{count, n, k} : Shape{count, k, n};
      dense::Product product{side(whole_numbers(dtype, a)), side(whole_numbers(dtype, b, 1)),
                             transpose_a, transpose_b};
      if (is_fused && form != 7) product.bias = side(whole_numbers(dtype, {n}, 2));
      if (is_fused && form != 4) product.activation = {Function::kLeakyRelu, 0.5};
      dense::matmul(side, product, side(Data(dtype, dense::shape_of(product))));
    };
    comparison.run(joined("matmul, ", dtype, Shape{m, n, k}, ", form ", form), body);
  }
}

}  // namespace

void compare_dense_operators(Comparison& comparison) {
  compare_functions(comparison);
  compare_maps(comparison);
  compare_reductions(comparison);
  for (const DType dtype : kOneOfEachSize) {
    compare_copies(comparison, dtype);
    compare_gathers(comparison, dtype);
  }
  compare_scatters(comparison);
  dense::use_host_blas(plain_gemm<float>, plain_gemm<double>);
  for (const DType dtype : kFloatTypes) {
    compare_matrix_products(comparison, dtype, 3, 8, 5);
    compare_matrix_products(comparison, dtype, 2, 1, 7);
    // Sums this long are inexact if they are taken in a half type.
    if (comparison.is_large()) compare_matrix_products(comparison, dtype, 24, 40, 4096);
  }
}

}  // namespace sparsel::test
