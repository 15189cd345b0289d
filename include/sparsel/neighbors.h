// Searches in batches of point clouds. They are exact, and a tie goes to the lower index.
//
// Points are float32 or float64 of shape [points, dimensions], fewer than 2^31. A coordinate must
// be a number below 2^500 in size. Squared distances are summed in the points' dtype, or in float64
// if the points are so large or so small that float32 could lose them.
#pragma once

#include <limits>
#include <optional>

#include "sparsel/context.h"

namespace sparsel {

/// Cloud i holds the points ptr[i] to ptr[i + 1] - 1, and clouds after the last are empty. Without
/// `ptr` there is one.
struct Clouds {
  View points;
  std::optional<View> ptr = std::nullopt;

  int64_t count() const { return ptr ? ptr->size() - 1 : 1; }
};

struct Search {
  int64_t k;

  /// A neighbour is strictly nearer than this.
  double radius = std::numeric_limits<double>::infinity();

  /// Whether x[i] is no neighbour of y[i].
  bool skips_same_index = false;

  /// Whether the two rows of the result change places.
  bool flips = false;
};

/// Up to k nearest points of `x` for each of `y`, from the cloud of the same number. The result is
/// [2, pairs]: ids in `y`, which ascend, over ids in `x`, nearest first.
///
///   x [[0], [5], [1]], y [[2]], k 2  ->  [[0, 0], [2, 0]]
SPARSEL_EXPORT Array find_neighbors(Context& context, const Clouds& x, const Clouds& y,
                                    const Search& search);

/// counts[i] ids from each cloud i: first its point number starts[i], then always the one that is
/// farthest from all those before. Only when none is left does its first point come again.
///
///   x [[0], [5], [1], [3]], counts [3], starts [0]  ->  [0, 1, 3]
SPARSEL_EXPORT Array farthest_points(Context& context, const Clouds& x, const View& counts,
                                     const View& starts);

}  // namespace sparsel
