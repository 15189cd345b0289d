// The plain data that the searches hand to their kernels in simd/.
#pragma once

#include <cstdint>

namespace sparsel::cpu {

/// The points in a leaf, and the children of a node.
inline constexpr int kFan = 16;

/// The id of an unused place in a leaf or a node.
inline constexpr int32_t kNoPoint = INT32_MAX;

/// One cloud. Child c of node n is node, or on level 0 leaf, n * kFan + c. Unused places are
/// infinitely far from everything.
template <class Scalar>
struct TreeView {
  int64_t dims;
  int64_t leaves;
  const Scalar* points;  // [leaf][dimension][kFan]
  const int32_t* ids;    // [leaf][kFan]

  int levels;                 // With none, every leaf is searched.
  int64_t first_node[8];      // Of each level.
  const Scalar* boxes;        // [node][dimension][low, high][kFan]
  const int32_t* lowest_ids;  // [node][kFan]
};

/// Up to kFan queries, each of which gets its `most` nearest points within `reach`.
template <class Scalar>
struct Queries {
  const Scalar* points[kFan];
  int count;
  int64_t most;
  Scalar reach;  // Squared, like every distance here.

  /// How far the last query had to look, or negative. It passes from call to call.
  Scalar last_reach;

  /// Each has kFan + 1 rows of `room`, which is 2 * most + 4 * kFan. Row i of `ids` begins with the
  /// found[i] results of query i.
  int64_t room;
  Scalar* distances;
  int32_t* ids;
  int64_t found[kFan];
};

/// How far each point is from those that were picked, and the farthest under each child of a node.
template <class Scalar>
struct Coverage {
  Scalar* of_points;  // Like TreeView::ids, and -1 in unused places.
  Scalar* of_children;
  int32_t* farthest_ids;
};

template <class Scalar>
struct Candidate {
  Scalar distance;
  int32_t id;
};

/// Brings the `most` nearest to the front, in order. For lists that are too long to be ranked.
void sort_candidates(float* distances, int32_t* ids, int64_t count, int64_t most);
void sort_candidates(double* distances, int32_t* ids, int64_t count, int64_t most);

template <class Scalar>
struct PointKernels {
  void (*search)(const TreeView<Scalar>&, Queries<Scalar>&);

  /// Adds a picked point, and gives the one that is now farthest. The tree must have levels.
  Candidate<Scalar> (*cover)(const TreeView<Scalar>&, const Coverage<Scalar>&, const Scalar*);
};

struct NeighborKernels : PointKernels<float>, PointKernels<double> {};

}  // namespace sparsel::cpu
