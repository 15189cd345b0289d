#include "ops/dense/copy.h"

#include <cstdlib>

#include "ops/checks.h"
#include "ops/dense/planning.h"

namespace sparsel::dense {
namespace {

void check_walk(std::string_view name, const Shape& extent, const Walk& walk, const View& array) {
  int64_t lowest = walk.first;
  int64_t highest = walk.first;
  bool overflows = false;
  for (int dim = 0; dim < extent.rank(); ++dim) {
    int64_t reach = 0;
    overflows |= __builtin_mul_overflow(walk.strides[dim], extent[dim] - 1, &reach);
    int64_t& end = reach < 0 ? lowest : highest;
    overflows |= __builtin_add_overflow(end, reach, &end);
  }
  require(!overflows && lowest >= 0 && highest < array.size(), "a walk of extent ", extent,
          " from element ", walk.first, " leaves the ", name, " of shape ", array.shape());
}

}  // namespace

Walk row_major(const Shape& shape) {
  Walk walk;
  uint64_t stride = 1;  // The other sizes of an empty array can overflow it.
  for (int dim = shape.rank() - 1; dim >= 0; --dim) {
    walk.strides[dim] = static_cast<int64_t>(stride);
    stride *= shape[dim];
  }
  return walk;
}

void copy(Context& context, const Shape& extent, const View& from, const Walk& from_walk,
          const MutableView& to, const Walk& to_walk) {
  run_operator("copy", [&] {
    check_dtype("the target", to, std::array{from.dtype()});
    if (extent.elements() == 0) return;
    check_walk("source", extent, from_walk, from);
    check_walk("target", extent, to_walk, to);

    // Dimensions go in the target's order, so that neighbouring indices write to the same lines.
    Strides sizes{};
    std::array<Strides, 2> strides{};
    int rank = 0;
    for (int dim = 0; dim < extent.rank(); ++dim) {
      if (extent[dim] == 1) continue;
      int at = rank++;
      for (; at > 0 && std::abs(strides[1][at - 1]) < std::abs(to_walk.strides[dim]); --at) {
        for (Strides* list : {&sizes, &strides[0], &strides[1]}) (*list)[at] = (*list)[at - 1];
      }
      sizes[at] = extent[dim];
      strides[0][at] = from_walk.strides[dim];
      strides[1][at] = to_walk.strides[dim];
    }
    const Nest nest = shallowest_nest(std::span(sizes).first(rank), strides);
    const int bytes = size_of(from.dtype());
    run_copy(context, {.nest = nest,
                       .element_bytes = bytes,
                       .from = from.data<char>() + from_walk.first * bytes,
                       .from_strides = strides[0],
                       .to = to.mutable_data<char>() + to_walk.first * bytes,
                       .to_strides = strides[1]});
  });
}

}  // namespace sparsel::dense
