// Cuts a loop nest into boxes, each of which is one call of a kernel, and spreads them over
// threads.
#pragma once

#include <algorithm>

#include "cpu/parallel.h"
#include "ops/dense/plans.h"
#include "ops/shapes.h"

namespace sparsel::cpu {

/// Elements in a task of a loop that spends well under a nanosecond on each.
inline constexpr int64_t kElementsInTask = int64_t{1} << 16;

/// The size of the fewest nearly equal parts of `size` that do not exceed `most`.
inline int64_t even_part(int64_t size, int64_t most) {
  return size <= most ? size : ceil_div(size, ceil_div(size, std::max<int64_t>(most, 1)));
}

/// A box of a nest, which steps through the nest in row-major order.
class Tile {
 public:
  Tile(const dense::Nest& nest, const dense::Strides& extents, int64_t number)
      : nest_(nest), extents_(extents) {
    for (int dim = nest.rank - 1; number > 0; --dim) {
      const int64_t tiles = ceil_div(nest.sizes[dim], extents[dim]);
      first_[dim] = number % tiles * extents[dim];
      number /= tiles;
    }
  }

  int64_t first(int dim) const { return first_[dim]; }

  /// The last tile along a dimension may be smaller. Dimensions before the first have size 1.
  int64_t size(int dim) const {
    return dim < 0 ? 1 : std::min(extents_[dim], nest_.sizes[dim] - first_[dim]);
  }

  int64_t offset(const dense::Strides& strides) const {
    int64_t sum = 0;
    for (int dim = 0; dim < nest_.rank; ++dim) sum += first_[dim] * strides[dim];
    return sum;
  }

  void advance() {
    for (int dim = nest_.rank - 1; dim >= 0; --dim) {
      first_[dim] += extents_[dim];
      if (first_[dim] < nest_.sizes[dim]) return;
      first_[dim] = 0;
    }
  }

 private:
  const dense::Nest& nest_;
  const dense::Strides& extents_;
  dense::Strides first_{};
};

/// Extents for tiles of up to `most` elements that lie end to end in a row-major array, and span at
/// most `rank` dimensions.
inline dense::Strides row_major_extents(const dense::Nest& nest, int64_t most, int rank) {
  dense::Strides extents{};
  for (int dim = nest.rank - 1; dim >= 0; --dim, --rank) {
    extents[dim] = rank > 0 ? std::min(nest.sizes[dim], most) : 1;
    if (dim > 0) most = std::max<int64_t>(1, most / nest.sizes[dim]);
  }
  return extents;
}

/// How a nest's tiles are shared among tasks. `cost` is that of an index, in elements.
class Tiling {
 public:
  Tiling(Context& context, const dense::Nest& nest, const dense::Strides& extents, int64_t cost = 1)
      : context_(context), nest_(nest), extents_(extents) {
    int64_t volume = cost;
    for (int dim = 0; dim < nest.rank; ++dim) {
      if (extents[dim] < nest.sizes[dim]) tiles_ *= ceil_div(nest.sizes[dim], extents[dim]);
      volume *= extents[dim];
    }
    if (tiles_ > 1) grain_ = ceil_div(kElementsInTask, volume);
  }

  int workers() const { return worker_count(context_, tiles_ / grain_); }

  /// Calls visit(first tile, number of tiles, worker) for each task.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    if (tiles_ < 2 * grain_) return visit(Tile(nest_, extents_, 0), tiles_, 0);
    const Chunks chunks(context_, tiles_, grain_);
    parallel_tasks(context_, chunks.count(), [&](int64_t chunk, int worker) {
      visit(Tile(nest_, extents_, chunks.begin(chunk)), chunks.end(chunk) - chunks.begin(chunk),
            worker);
    });
  }

  /// Calls visit(tile, worker).
  template <class Visit>
  void for_each_tile(const Visit& visit) const {
    for_each_run([&](Tile tile, int64_t tiles, int worker) {
      for (; tiles > 0; --tiles, tile.advance()) visit(tile, worker);
    });
  }

 private:
  Context& context_;
  const dense::Nest& nest_;
  const dense::Strides& extents_;
  int64_t tiles_ = 1;
  int64_t grain_ = 1;
};

}  // namespace sparsel::cpu
