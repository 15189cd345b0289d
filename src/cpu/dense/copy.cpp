#include <cstdlib>

#include "cpu/backend.h"
#include "cpu/dense/scalars.h"
#include "cpu/dense/tiles.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kCopiedInTile = 4096;
/// A transpose reads this many lines side by side, which stay in the cache until they are used up.
constexpr int64_t kTransposedSide = 64;

/// The dimension before the last along which the source is consecutive while the last is not, or
/// -1.
int transposed_dim(const dense::CopyPlan& plan) {
  const int last = plan.nest.rank - 1;
  if (std::abs(plan.from_strides[last]) <= 1) return -1;
  int dim = last - 1;
  while (dim >= 0 && plan.from_strides[dim] != 1) --dim;
  return dim;
}

void copy_tiles(Context& context, const dense::CopyPlan& plan, const dense::Strides& extents) {
  const auto kernel = kernels().arrays->copy;
  const int bytes = plan.element_bytes;
  Tiling(context, plan.nest, extents).for_each_tile([&](const Tile& tile, int /*worker*/) {
    CopyBlock block{bytes,
                    {},
                    advanced(plan.from, tile.offset(plan.from_strides) * bytes),
                    {},
                    advanced(plan.to, tile.offset(plan.to_strides) * bytes),
                    {}};
    for (int at = 0, dim = plan.nest.rank - kCopyRank; at < kCopyRank; ++at, ++dim) {
      block.sizes[at] = tile.size(dim);
      if (dim < 0) continue;
      block.from_strides[at] = plan.from_strides[dim];
      block.to_strides[at] = plan.to_strides[dim];
    }
    kernel(block);
  });
}

}  // namespace

void run_copy(Context& context, const dense::CopyPlan& plan) {
  const int across = transposed_dim(plan);
  if (across < 0) {
    return copy_tiles(context, plan, row_major_extents(plan.nest, kCopiedInTile, kCopyRank));
  }
  dense::CopyPlan turned = plan;
  const int last = plan.nest.rank - 1;
  for (dense::Strides* list : {&turned.nest.sizes, &turned.from_strides, &turned.to_strides}) {
    std::rotate(list->begin() + across, list->begin() + across + 1, list->begin() + last);
  }
  dense::Nest strip = turned.nest;
  const int64_t columns = std::max(kTransposedSide, kCopiedInTile / strip.sizes[last - 1]);
  strip.sizes[last] = even_part(strip.sizes[last], columns);
  copy_tiles(context, turned, row_major_extents(strip, kCopiedInTile, kCopyRank));
}

const Provides<dense::run_copy, run_copy> kRunCopy;

}  // namespace sparsel::cpu
