#include <gtest/gtest.h>

#include <bit>
#include <chrono>
#include <cmath>
#include <limits>
#include <numeric>

#include "cases.h"
#include "ops/visit.h"

namespace sparsel::test {
namespace {

constexpr std::array kReductions{Reduce::kSum, Reduce::kMean, Reduce::kMin, Reduce::kMax};
constexpr std::array kFloats{DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16};
constexpr std::array kIntegers{DType::kInt64, DType::kInt32, DType::kInt16, DType::kInt8,
                               DType::kUInt8};

/// The value of a 16-bit float with this many bits of fraction, from the definition.
double decode_half(uint16_t bits, int fraction_bits) {
  const int top_exponent = 0x7FFF >> fraction_bits;
  const int exponent = (bits & 0x7FFF) >> fraction_bits;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  const double special = fraction == 0 ? std::numeric_limits<double>::infinity() : std::nan("");
  const double finite = std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                                   std::max(exponent, 1) - top_exponent / 2 - fraction_bits);
  return (bits >> 15 != 0 ? -1 : 1) * (exponent == top_exponent ? special : finite);
}

double to_double(Float16 number) { return decode_half(number.bits, 10); }
double to_double(BFloat16 number) { return decode_half(number.bits, 7); }
double to_double(auto number) { return static_cast<double>(number); }

std::vector<double> to_doubles(const View& view) {
  std::vector<double> numbers(view.size());
  visit_number(view.dtype(), [&]<class T>(T) {
    for (int64_t at = 0; at < view.size(); ++at) numbers[at] = to_double(view.data<T>()[at]);
  });
  return numbers;
}

/// Random picks from -1 (where the type has it), 0, 1 and 2, whose sums are exact.
Array small_numbers(Context& context, DType dtype, const Shape& shape) {
  Array array = context.allocate(dtype, shape);
  const Ids picks = random_ids(array.size(), 4, array.size());
  visit_number(dtype, [&]<class T>(T) {
    std::array<T, 4> choices{};
    if constexpr (std::is_same_v<T, Float16>) {
      choices = {T{0xBC00}, T{0}, T{0x3C00}, T{0x4000}};
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      choices = {T{0xBF80}, T{0}, T{0x3F80}, T{0x4000}};
    } else {
      choices = {T{std::is_signed_v<T> ? -1 : 0}, 0, 1, 2};
    }
    for (int64_t at = 0; at < array.size(); ++at) array.mutable_data<T>()[at] = choices[picks[at]];
  });
  return array;
}

struct Expected {
  std::vector<double> out;
  Ids arg;
};

Expected reference(const Pattern& a, const View& value, const View& mat, Reduce reduce) {
  const int64_t width = mat.shape()[-1];
  const std::vector<double> weights = to_doubles(value);
  const std::vector<double> table = to_doubles(mat);
  Expected expected{std::vector<double>(a.m() * width), Ids(a.m() * width, a.entries())};
  for (int64_t entry = 0; entry < a.entries(); ++entry) {
    for (int64_t column = 0, at = a.row[entry] * width; column < width; ++column, ++at) {
      const double product = weights[entry] * table[a.col[entry] * width + column];
      double& out = expected.out[at];
      if (reduce == Reduce::kSum || reduce == Reduce::kMean) {
        out += product;
      } else if (expected.arg[at] == a.entries() ||
                 (reduce == Reduce::kMax ? product > out : product < out) ||
                 (std::isnan(product) && !std::isnan(out))) {
        out = product;
        expected.arg[at] = entry;
      }
    }
  }
  for (int64_t at = 0; reduce == Reduce::kMean && at < a.m() * width; ++at) {
    const int64_t length = a.rowptr[at / width + 1] - a.rowptr[at / width];
    expected.out[at] /= static_cast<double>(std::max<int64_t>(length, 1));
  }
  return expected;
}

/// Allows for one rounding to the dtype.
void expect_rounded(const View& actual, const std::vector<double>& exact) {
  const DType dtype = actual.dtype();
  const bool is_integer = dtype < DType::kFloat16;
  const int precision = dtype == DType::kBFloat16 ? 8 : (dtype == DType::kFloat16 ? 11 : 24);
  const std::vector<double> numbers = to_doubles(actual);
  ASSERT_EQ(numbers.size(), exact.size());
  for (size_t at = 0; at < exact.size(); ++at) {
    const double wanted = is_integer ? std::trunc(exact[at]) : exact[at];
    const bool same = numbers[at] == wanted || (std::isnan(numbers[at]) && std::isnan(wanted));
    const double tolerance =
        is_integer || std::isinf(wanted) ? 0 : std::ldexp(std::abs(wanted), -precision);
    if (!same) {
      ASSERT_NEAR(numbers[at], wanted, tolerance) << "element " << at;
    }
  }
}

void check(Context& context, const Pattern& a, const View& value, const View& mat) {
  SCOPED_TRACE(describe(a) + ", " + std::string(name_of(mat.dtype())) + mat.shape().to_string());
  for (const Reduce reduce : kReductions) {
    const Expected expected = reference(a, value, mat, reduce);
    expect_rounded(spmm(context, {a.rowptr, a.col, value}, mat, reduce), expected.out);
    if (reduce == Reduce::kSum || reduce == Reduce::kMean) continue;
    const Extremes extremes = spmm_with_arg(context, {a.rowptr, a.col, value}, mat, reduce);
    expect_rounded(extremes.out, expected.out);
    EXPECT_EQ(to_vector(extremes.arg), expected.arg);
  }
}

void check(const Pattern& a, DType dtype, int64_t width) {
  HostContext context(3);
  check(context, a, small_numbers(context, dtype, {a.entries()}),
        small_numbers(context, dtype, {a.n, width}));
}

Ids widths() {
  Ids all{80, 96, 112, 128, 129, 513};
  for (int64_t width = 0; width <= 67; ++width) all.push_back(width);
  return all;
}

TEST(Spmm, EveryWidthAndDType) {
  const Pattern a({0, 1, 19, 0, 3}, 5);
  for (const int64_t width : widths()) {
    for (const DType dtype : kFloats) check(a, dtype, width);
    for (const DType dtype : kIntegers) check(a, dtype, width % 20);
  }
}

TEST(Spmm, EveryPattern) {
  for (const Pattern& a : patterns()) {
    check(a, DType::kFloat32, 9);
    check(a, DType::kBFloat16, 1);
    check(a, DType::kInt32, 2);
  }
}

TEST(Spmm, InfinitiesAndNans) {
  HostContext context(2);
  const Pattern a({1, 1, 2, 3, 0, 20, 2100}, 40);
  const float infinity = std::numeric_limits<float>::infinity();
  for (const int64_t width : {1, 5, 33}) {
    Array mat = small_numbers(context, DType::kFloat32, {a.n, width});
    for (const float special : {-infinity, infinity, std::nanf("")}) {
      for (const int64_t at : random_ids(3 * width, mat.size(), std::bit_cast<uint32_t>(special))) {
        mat.mutable_data<float>()[at] = special;
      }
      check(context, a, std::vector<float>(a.entries(), 1), mat);
    }
  }
}

TEST(Spmm, HalfTypesRoundEveryProductToNearest) {
  HostContext context(1);
  Ids all_bits(1 << 16);
  std::iota(all_bits.begin(), all_bits.end(), 0);
  const std::vector<uint16_t> every_number(all_bits.begin(), all_bits.end());
  for (const auto& [dtype, one_and_a_half] :
       {std::pair{DType::kFloat16, 0x3E00}, {DType::kBFloat16, 0x3FC0}}) {
    const auto weight = static_cast<uint16_t>(one_and_a_half);
    const View mat(every_number.data(), dtype, {1, 1 << 16});
    const Array out =
        spmm(context, {Ids{0, 1}, Ids{0}, View(&weight, dtype, {1})}, mat, Reduce::kSum);
    const int fraction_bits = dtype == DType::kFloat16 ? 10 : 7;
    const int lowest_exponent = dtype == DType::kFloat16 ? -14 : -126;
    const std::vector<double> inputs = to_doubles(mat);
    const std::vector<double> outputs = to_doubles(out);
    for (size_t at = 0; at < inputs.size(); ++at) {
      const double exact = 1.5 * inputs[at];
      ASSERT_EQ(std::isnan(outputs[at]), std::isnan(exact)) << at;
      if (std::isnan(exact)) continue;
      const int unit = std::clamp(std::ilogb(exact), lowest_exponent, 200) - fraction_bits;
      double nearest = std::ldexp(std::nearbyint(std::ldexp(exact, -unit)), unit);
      if (std::abs(nearest) >= std::ldexp(1, 2 - lowest_exponent))
        nearest *= std::numeric_limits<double>::infinity();
      ASSERT_EQ(outputs[at], nearest) << at;
    }
  }
}

TEST(Spmm, ReadsInt32IndicesAndReorderedWeights) {
  HostContext context(1);
  const std::vector<int32_t> rowptr{0, 2, 3};
  const std::vector<int32_t> col{1, 0, 1};
  const std::vector<int32_t> order{2, 0, 1};
  const std::vector<float> value{10, 100, 1};
  const std::vector<float> batch{2, 3, 4, 5};
  const Array out =
      spmm(context, {rowptr, col, value, order}, {batch.data(), {2, 2, 1}}, Reduce::kSum);
  EXPECT_EQ(to_vector<float>(out), (std::vector<float>{23, 300, 45, 500}));
}

TEST(Spmm, RepeatsBitForBitAtAnyThreadCount) {
  for (const Pattern& a : patterns()) {
    std::vector<float> mat;
    for (const int64_t number : random_ids(a.n * 24, 1 << 20))
      mat.push_back(1 / static_cast<float>(number + 1));
    const auto product = [&](int threads) {
      HostContext context(threads);
      return to_vector<float>(
          spmm(context, {a.rowptr, a.col}, {mat.data(), {a.n, 24}}, Reduce::kSum));
    };
    EXPECT_EQ(product(1), product(2));
    EXPECT_EQ(product(1), product(7));
  }
}

TEST(Spmm, SharesOneHugeRowAmongWorkers) {
  struct Observer : HostContext {
    Observer() : HostContext(4) {}
    void parallel_for(int workers, FunctionRef<void(int)> work) override {
      most_workers = std::max(most_workers, workers);
      HostContext::parallel_for(workers, work);
    }
    int most_workers = 0;
  } context;
  const Pattern a({20'000}, 1);
  const std::vector<float> ones(64, 1);
  // After earlier tests have crowded the cores, short calls work alone for a few seconds.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (context.most_workers == 0 && std::chrono::steady_clock::now() < deadline) {
    const Array out = spmm(context, {a.rowptr, a.col}, {ones.data(), {1, 64}}, Reduce::kSum);
    ASSERT_EQ(to_vector<float>(out), std::vector<float>(64, 20'000));
  }
  EXPECT_EQ(context.most_workers, 4);
}

void check_sddmm(const Pattern& a, DType dtype, int64_t width) {
  HostContext context(3);
  const Array left = small_numbers(context, dtype, {2, a.m(), width});
  const Array right = small_numbers(context, dtype, {2, a.n, width});
  const std::vector<double> lefts = to_doubles(left);
  const std::vector<double> rights = to_doubles(right);
  std::vector<double> dots(a.entries());
  for (int64_t entry = 0; entry < a.entries(); ++entry) {
    for (int64_t at = 0; at < 2 * width; ++at) {
      dots[entry] += lefts[(at / width * a.m() + a.row[entry]) * width + at % width] *
                     rights[(at / width * a.n + a.col[entry]) * width + at % width];
    }
  }
  expect_rounded(sddmm(context, a.csr(), left, right), dots);
}

TEST(Sddmm, EveryWidthDTypeAndPattern) {
  for (const int64_t width : widths()) {
    for (const DType dtype : kFloats) check_sddmm(Pattern({0, 1, 5}, 4), dtype, width);
  }
  for (const Pattern& a : patterns()) check_sddmm(a, DType::kFloat32, 9);
}

TEST(ExtremeGradients, GoToTheWinners) {
  HostContext context(3);
  for (const Pattern& a : patterns()) {
    constexpr int64_t kWidth = 35;
    const Array value = small_numbers(context, DType::kFloat64, {a.entries()});
    const Array mat = small_numbers(context, DType::kFloat64, {a.n, kWidth});
    const Array grad = small_numbers(context, DType::kFloat64, {a.m(), kWidth});
    const Array arg = spmm_with_arg(context, {a.rowptr, a.col, value}, mat, Reduce::kMax).arg;
    std::vector<double> for_value(value.size());
    std::vector<double> for_mat(mat.size());
    for (int64_t at = 0; at < arg.size(); ++at) {
      const int64_t entry = arg.data<int64_t>()[at];
      if (entry == a.entries()) continue;
      const int64_t in_mat = a.col[entry] * kWidth + at % kWidth;
      for_value[entry] += grad.data<double>()[at] * mat.data<double>()[in_mat];
      for_mat[in_mat] += grad.data<double>()[at] * value.data<double>()[entry];
    }
    EXPECT_EQ(to_doubles(extreme_value_grad(context, a.col, arg, grad, mat)), for_value);
    EXPECT_EQ(to_doubles(extreme_mat_grad(context, a.col, value, arg, grad, a.n)), for_mat);
  }
}

}  // namespace
}  // namespace sparsel::test
