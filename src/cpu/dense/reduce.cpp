// A long axis is cut into blocks whose size depends on the shape alone. Their results are then
// reduced in the same way, which keeps long sums accurate and gives every thread work.
#include <optional>

#include "cpu/backend.h"
#include "cpu/dense/scalars.h"
#include "cpu/dense/tiles.h"
#include "cpu/simd/conversions.h"
#include "ops/dense/formulas.h"

namespace sparsel::cpu {
namespace {

using dense::ReducePlan;

enum ReducedDim : uint8_t { kOuter, kLength, kInner };

constexpr int64_t kElementsInTile = int64_t{1} << 15;
constexpr int64_t kResultsInTile = Stage::kBytes / sizeof(double);

dense::Strides extents_of(const ReducePlan& plan) {
  const int64_t width = even_part(plan.inner, kResultsInTile);
  const int64_t most_rows =
      plan.inner == 1 ? 8192 : std::min<int64_t>(kElementsInTile / width, 1024);
  const int64_t rows = even_part(plan.length, most_rows);
  const bool is_whole = rows == plan.length && width == plan.inner;
  const int64_t matrices = std::min(kResultsInTile / width, kElementsInTile / (rows * width));
  return {is_whole ? std::min(matrices, plan.outer) : 1, rows, width};
}

template <dense::Reduction Extreme, class T>
int64_t position_of_extreme(const T* x, int64_t length, int64_t stride) {
  using Scalar = Accumulator<T>;
  int64_t position = 0;
  auto best = common::cast_element<Scalar>(x[0]);
  for (int64_t at = 1; at < length; ++at) {
    const auto candidate = common::cast_element<Scalar>(x[at * stride]);
    // The comparison spares most elements the test for NaN.
    if (Extreme == dense::Reduction::kMaximum ? candidate <= best : candidate >= best) continue;
    if (!dense::beats(Extreme, candidate, best)) continue;
    position = at;
    best = candidate;
  }
  return position;
}

void locate(Context& context, const ReducePlan& plan) {
  const auto locate_range = [&](int64_t begin, int64_t end) {
    common::visit_element(plan.x.dtype, [&]<class T>(T) {
      using enum dense::Reduction;
      const auto find = plan.reduction == kMaximum ? position_of_extreme<kMaximum, T>
                                                   : position_of_extreme<kMinimum, T>;
      for (int64_t at = begin; at < end; ++at) {
        const int64_t first = at / plan.inner * plan.length * plan.inner + at % plan.inner;
        const int64_t position =
            find(static_cast<const T*>(plan.x.data) + first, plan.length, plan.inner);
        if (plan.out.dtype == DType::kInt64) {
          static_cast<int64_t*>(plan.out.data)[at] = position;
        } else {
          static_cast<int32_t*>(plan.out.data)[at] = static_cast<int32_t>(position);
        }
      }
    });
  };
  parallel_ranges(context, plan.outer * plan.inner, kGrain / plan.length, locate_range);
}

/// Writes [outer, blocks, inner].
void fold_blocks(Context& context, const ReducePlan& plan, const Scalars& scalars,
                 const dense::Strides& extents) {
  const dense::Nest nest{3, {plan.outer, plan.length, plan.inner}, 0};
  const dense::Strides strides{plan.length * plan.inner, plan.inner, 1};
  const int64_t blocks = ceil_div(plan.length, extents[kLength]);
  const int x_bytes = size_of(plan.x.dtype);
  const int out_bytes = size_of(plan.out.dtype);
  const Tiling tiling(context, nest, extents);
  const int64_t tile_bytes = extents[kOuter] * extents[kLength] * extents[kInner] * scalars.bytes;
  std::optional<Scratch<char>> converted;
  if (plan.x.dtype != scalars.dtype) converted.emplace(context, tiling.workers() * tile_bytes);

  tiling.for_each_tile([&](const Tile& tile, int worker) {
    Stage results;
    FoldBlock block{.combiner = dense::combiner_of(plan.reduction),
                    .count = tile.size(kOuter),
                    .length = tile.size(kLength),
                    .width = tile.size(kInner),
                    .stride = plan.inner,
                    .divisor = plan.divisor,
                    .x = advanced(plan.x.data, tile.offset(strides) * x_bytes),
                    .out = results.data};
    if (converted) {
      char* own = converted->data() + worker * tile_bytes;
      const int64_t runs = block.width == plan.inner ? 1 : block.length;
      const int64_t run = block.count * block.length * block.width / runs;
      for (int64_t at = 0; at < runs; ++at) {
        scalars.load(plan.x.dtype, advanced(block.x, at * plan.inner * x_bytes), run,
                     own + at * run * scalars.bytes);
      }
      block.x = own;
      block.stride = block.width;
    }
    scalars.fold(block);
    const int64_t row = tile.first(kOuter) * blocks + tile.first(kLength) / extents[kLength];
    scalars.store(plan.out.dtype, results.data, block.count * block.width,
                  advanced(plan.out.data, (row * plan.inner + tile.first(kInner)) * out_bytes));
  });
}

}  // namespace

void run_reduce(Context& context, const ReducePlan& plan) {
  if (plan.locates) return locate(context, plan);
  const Scalars scalars(plan.arithmetic);
  const dense::Strides extents = extents_of(plan);
  const int64_t blocks = ceil_div(plan.length, extents[kLength]);
  if (blocks == 1) return fold_blocks(context, plan, scalars, extents);

  const Array partial = context.allocate(scalars.dtype, {plan.outer, blocks, plan.inner});
  ReducePlan first = plan;
  first.divisor = 1;
  first.out = {partial.mutable_data(), scalars.dtype};
  fold_blocks(context, first, scalars, extents);
  ReducePlan rest = plan;
  rest.length = blocks;
  rest.x = {partial.data(), scalars.dtype};
  cpu::run_reduce(context, rest);
}

const Provides<dense::run_reduce, run_reduce> kRunReduce;

}  // namespace sparsel::cpu
