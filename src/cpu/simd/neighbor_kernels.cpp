// The kernels of the point clouds. The build compiles this file once per instruction set.
#include "cpu/simd/nearest.h"

namespace sparsel::cpu::SPARSEL_ISA {
namespace {

/// The farthest of a leaf or a node, and of those the first.
template <class Scalar>
SPARSEL_INLINE Candidate<Scalar> farthest_of(const Scalar* distances, const int32_t* ids) {
  Scalar highest[kFan];
  __builtin_memcpy(highest, distances, sizeof(highest));
  SPARSEL_UNROLL
  for (int half = kFan / 2; half > 0; half /= 2) {
    SPARSEL_UNROLL
    for (int at = 0; at < half; ++at) {
      highest[at] = highest[at] > highest[at + half] ? highest[at] : highest[at + half];
    }
  }
  int32_t first = kNoPoint;
  for (uint32_t ties = ~where_less<0>(distances, highest) & 0xFFFF; ties != 0; ties &= ties - 1) {
    const int32_t id = ids[__builtin_ctz(ties)];
    first = id < first ? id : first;
  }
  return {highest[0], first};
}

template <class Scalar>
SPARSEL_INLINE Candidate<Scalar> cover_leaf(const TreeView<Scalar>& tree, int64_t leaf,
                                            Scalar* covered, const Scalar* picked) {
  using F = Fan<Scalar>;
  Scalar to_points[1][kFan];
  measure_leaf<1>(tree, leaf, &picked, to_points);
  SPARSEL_UNROLL
  for (int at = 0; at < F::kCount; ++at) {
    const typename F::V before = F::part(covered, at);
    const typename F::V now = F::part(to_points[0], at);
    store_raw(covered + at * F::kLanes, now < before ? now : before);
  }
  return farthest_of(covered, tree.ids + leaf * kFan);
}

/// A pick changes nothing in a box that is farther from it than any of its points from an old one.
template <class Scalar>
Candidate<Scalar> cover_node(const TreeView<Scalar>& tree, int level, int64_t node,
                             const Coverage<Scalar>& coverage, const Scalar* picked) {
  const int64_t place = tree.first_node[level] + node;
  Scalar* distances = coverage.of_children + place * kFan;
  int32_t* ids = coverage.farthest_ids + place * kFan;
  Scalar to_boxes[kFan];
  measure_node(tree, place, picked, to_boxes);
  for (uint32_t left = where_less<1>(to_boxes, distances); left != 0; left &= left - 1) {
    const int child = __builtin_ctz(left);
    const int64_t below = node * kFan + child;
    const Candidate<Scalar> farthest =
        level > 0 ? cover_node(tree, level - 1, below, coverage, picked)
                  : cover_leaf(tree, below, coverage.of_points + below * kFan, picked);
    distances[child] = farthest.distance;
    ids[child] = farthest.id;
  }
  return farthest_of(distances, ids);
}

template <class Scalar>
Candidate<Scalar> cover(const TreeView<Scalar>& tree, const Coverage<Scalar>& coverage,
                        const Scalar* picked) {
  return cover_node(tree, tree.levels - 1, 0, coverage, picked);
}

}  // namespace

extern const NeighborKernels kNeighborKernels{{search<float>, cover<float>},
                                              {search<double>, cover<double>}};

}  // namespace sparsel::cpu::SPARSEL_ISA
