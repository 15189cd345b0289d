// A product is cut into tiles by its shape alone, so that no result depends on the thread count.
// Each goes to the BLAS on one thread, and gets its bias and activation while it is in the cache.
// Only a product with a vector has a kernel here.
#include <atomic>
#include <optional>

#include "cpu/backend.h"
#include "cpu/dense/scalars.h"
#include "cpu/dense/tiles.h"
#include "ops/dense/matmul.h"
#include "ops/dense/planning.h"

namespace sparsel {
namespace {

template <class Scalar>
std::atomic<dense::Gemm<Scalar>> host_gemm = nullptr;

}  // namespace

void dense::use_host_blas(Gemm<float> sgemm, Gemm<double> dgemm) {
  host_gemm<float> = sgemm;
  host_gemm<double> = dgemm;
}

namespace cpu {
namespace {

using dense::Function;
using dense::ProductPlan;

enum Dim : uint8_t { kDepth, kProduct, kRow, kColumn };

// The constants of CBLAS.
constexpr int kRowMajor = 101;
constexpr int kAsItIs = 111;
constexpr int kTransposed = 112;

/// The longest side of a tile's result, and the most depth that is widened at once.
constexpr int64_t kSide = 512;

/// The BLAS packs both factors anew for each tile, so tiles are as square as can be, and their
/// number grows only with the cube root of the work.
dense::Strides extents_of(const ProductPlan& plan) {
  constexpr double kWorthTwoThreads = 1 << 22;
  constexpr int64_t kAlignment = 16;
  dense::Strides extents{plan.k, 1, plan.m, plan.n};
  auto tiles = static_cast<double>(plan.count);
  const auto halve = [&](Dim dim) {
    extents[dim] = ceil_div(extents[dim], 2 * kAlignment) * kAlignment;
    tiles *= 2;
  };
  // A narrow side costs what reading the other factor does.
  const auto work = [&] { return extents[kDepth] * (extents[kRow] + 4) * (extents[kColumn] + 4); };
  while (extents[kRow] > kSide) halve(kRow);
  while (extents[kColumn] > kSide) halve(kColumn);
  while (static_cast<double>(work()) >= kWorthTwoThreads * tiles * tiles) {
    const Dim longer = extents[kRow] >= extents[kColumn] ? kRow : kColumn;
    halve(extents[kDepth] > 2 * extents[longer] ? kDepth : longer);
  }
  return extents;
}

/// Part of a row-major matrix.
struct Block {
  const void* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;

  /// Calls visit(offset here, offset without gaps, count) for each run of consecutive elements.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    if (columns == stride) return visit(0, 0, rows * columns);
    for (int64_t row = 0; row < rows; ++row) visit(row * stride, row * columns, columns);
  }
};

void add_matrix_vector(const Block& matrix, bool is_depth_first, const Block& vector, float* sums) {
  const ArrayKernels& arrays = *kernels().arrays;
  (is_depth_first ? arrays.add_weighted_rows : arrays.add_dots)(
      {static_cast<const float*>(matrix.data), matrix.rows, matrix.columns, matrix.stride,
       static_cast<const float*>(vector.data), sums});
}

template <class Scalar>
class Multiplier {
 public:
  Multiplier(const ProductPlan& plan, const dense::Strides& extents)
      : plan_(plan),
        extents_(extents),
        scalars_(dense::arithmetic_of(plan.dtype)),
        gemm_(host_gemm<Scalar>),
        bytes_(size_of(plan.dtype)),
        widens_(plan.dtype != scalars_.dtype),
        depth_step_(widens_ ? even_part(extents[kDepth], kSide) : extents[kDepth]) {
    require(gemm_ != nullptr, "the CPU back end has not been given a BLAS");
  }

  /// Writes to `out`, which has the dtype of the plan or of the scalars. If the depth is cut, each
  /// part has results of its own there.
  void run(Context& context, dense::Target out, const dense::Formula& activation) const {
    const dense::Nest nest{4, {plan_.k, plan_.count, plan_.m, plan_.n}, 0};
    const int64_t area = extents_[kRow] * extents_[kColumn];
    const int64_t room = area + (extents_[kRow] + extents_[kColumn]) * depth_step_;
    const Tiling tiling(context, nest, extents_);
    std::optional<Scratch<Scalar>> scratch;
    if (widens_) scratch.emplace(context, tiling.workers() * room);
    const bool rounds = out.dtype != scalars_.dtype;
    const int out_bytes = size_of(out.dtype);

    tiling.for_each_tile([&](const Tile& tile, int worker) {
      Scalar* own = widens_ ? scratch->data() + worker * room : nullptr;
      const int64_t matrix =
          tile.first(kDepth) / extents_[kDepth] * plan_.count + tile.first(kProduct);
      const int64_t first = (matrix * plan_.m + tile.first(kRow)) * plan_.n + tile.first(kColumn);
      void* results = advanced(out.data, first * out_bytes);
      Scalar* sums = rounds ? own : static_cast<Scalar*>(results);
      sum(tile, sums, rounds ? tile.size(kColumn) : plan_.n, widens_ ? own + area : nullptr);
      if (!rounds && activation.function == Function::kIdentity) return;
      const Block block{results, tile.size(kRow), tile.size(kColumn), plan_.n};
      block.for_each_run([&](int64_t offset, int64_t packed, int64_t count) {
        Scalar* run = sums + (rounds ? packed : offset);
        if (activation.function != Function::kIdentity) {
          scalars_.apply({activation, 1, count, {run}, {}, run});
        }
        if (rounds) scalars_.store(out.dtype, run, count, advanced(results, offset * out_bytes));
      });
    });
  }

 private:
  /// `spare` is for widened elements.
  void sum(const Tile& tile, Scalar* sums, int64_t stride, Scalar* spare) const {
    const int64_t rows = tile.size(kRow);
    const int64_t columns = tile.size(kColumn);
    bool has_sums = plan_.bias != nullptr && tile.first(kDepth) == 0;
    if (has_sums) {
      const void* given = advanced(plan_.bias, tile.first(kColumn) * bytes_);
      const Block bias = as_scalars({given, 1, columns, columns}, spare);
      kernels().arrays->copy(
          {sizeof(Scalar), {1, rows, columns}, bias.data, {0, 0, 1}, sums, {0, stride, 1}});
    }
    const int64_t end = tile.first(kDepth) + tile.size(kDepth);
    for (int64_t first = tile.first(kDepth); first < end; first += depth_step_, has_sums = true) {
      const int64_t depth = std::min(depth_step_, end - first);
      const auto part = [&](const void* factor, int64_t step, Dim side, bool is_depth_first) {
        const int64_t sides = side == kRow ? plan_.m : plan_.n;
        const int64_t offset =
            is_depth_first ? first * sides + tile.first(side) : tile.first(side) * plan_.k + first;
        const void* data = advanced(factor, (tile.first(kProduct) * step + offset) * bytes_);
        return is_depth_first ? Block{data, depth, tile.size(side), sides}
                              : Block{data, tile.size(side), depth, plan_.k};
      };
      const Block a = as_scalars(part(plan_.a, plan_.a_step, kRow, plan_.transpose_a), spare);
      const Block b = as_scalars(part(plan_.b, plan_.b_step, kColumn, !plan_.transpose_b),
                                 widens_ ? spare + rows * depth : nullptr);
      if constexpr (std::is_same_v<Scalar, float>) {
        if (plan_.m == 1 || plan_.n == 1) {
          if (!has_sums) std::fill_n(sums, rows * columns, 0);
          plan_.n == 1 ? add_matrix_vector(a, plan_.transpose_a, b, sums)
                       : add_matrix_vector(b, !plan_.transpose_b, a, sums);
          continue;
        }
      }
      gemm_(kRowMajor, plan_.transpose_a ? kTransposed : kAsItIs,
            plan_.transpose_b ? kTransposed : kAsItIs, rows, columns, depth, 1,
            static_cast<const Scalar*>(a.data), a.stride, static_cast<const Scalar*>(b.data),
            b.stride, has_sums ? 1 : 0, sums, stride);
    }
  }

  Block as_scalars(const Block& block, Scalar* spare) const {
    if (!widens_) return block;
    block.for_each_run([&](int64_t offset, int64_t packed, int64_t count) {
      scalars_.load(plan_.dtype, advanced(block.data, offset * bytes_), count, spare + packed);
    });
    return {spare, block.rows, block.columns, block.columns};
  }

  const ProductPlan& plan_;
  const dense::Strides& extents_;
  Scalars scalars_;
  dense::Gemm<Scalar> gemm_;
  int bytes_;
  bool widens_;
  int64_t depth_step_;
};

template <class Scalar>
void multiply(Context& context, const ProductPlan& plan) {
  const dense::Strides extents = extents_of(plan);
  const Multiplier<Scalar> multiplier(plan, extents);
  const int64_t parts = ceil_div(plan.k, extents[kDepth]);
  if (parts == 1) return multiplier.run(context, {plan.out, plan.dtype}, plan.activation);

  const int64_t results = plan.count * plan.m * plan.n;
  const Array partial = context.allocate(dtype_of<Scalar>(), {parts, results});
  multiplier.run(context, {partial.mutable_data(), partial.dtype()}, Function::kIdentity);
  const MutableView out(plan.out, plan.dtype, {results});
  if (plan.activation.function == Function::kIdentity) {
    return dense::reduce(context, dense::Reduction::kSum, partial, 1, out);
  }
  const Array sums = allocate<Scalar>(context, results);
  dense::reduce(context, dense::Reduction::kSum, partial, 1, sums);
  dense::map(context, plan.activation, {sums}, out);
}

}  // namespace

void run_product(Context& context, const ProductPlan& plan) {
  return plan.dtype == DType::kFloat64 ? multiply<double>(context, plan)
                                       : multiply<float>(context, plan);
}

const Provides<dense::run_product, run_product> kRunProduct;

}  // namespace cpu
}  // namespace sparsel
