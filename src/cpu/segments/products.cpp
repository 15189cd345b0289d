// Both operators cut the rows of their result into tasks, so no sum depends on the threads.
#include <numeric>

#include "cpu/backend.h"
#include "cpu/dense/layer_kernels.h"
#include "cpu/indices.h"
#include "cpu/parallel.h"
#include "ops/shapes.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kProductsInTask = 1 << 18;

std::vector<int64_t> checked_pointers(Context& context, const View& given, int64_t rows) {
  std::vector<int64_t> ptr = to_vector(given);
  check_pointers(context, "ptr", ptr, rows);
  return ptr;
}

void* element_of(const View& view, int64_t at) {
  return const_cast<char*>(view.data<char>()) + at * size_of(view.dtype());
}

}  // namespace

Array segment_matmul(Context& context, const View& given, const View& left, const View& right) {
  const std::vector<int64_t> ptr = checked_pointers(context, given, left.shape()[0]);
  const int64_t depth = left.shape()[1];
  const int64_t width = right.shape()[2];
  Array out = context.allocate(left.dtype(), {left.shape()[0], width});
  const auto kernel = kernels().dense(left.dtype()).multiply;
  const int64_t grain = std::max<int64_t>(kProductsInTask / (depth * width + 1), 24);
  parallel_ranges(context, left.shape()[0], grain, [&](int64_t begin, int64_t end) {
    for_each_run(Indices(ptr), begin, end, [&](int64_t segment, int64_t first, int64_t last) {
      kernel({last - first, depth, width, element_of(left, first * depth), depth, 1,
              element_of(right, segment * depth * width), element_of(out, first * width)});
    });
  });
  return out;
}

Array segment_outer(Context& context, const View& given, const View& left, const View& right) {
  const std::vector<int64_t> ptr = checked_pointers(context, given, left.shape()[0]);
  const int64_t segments = given.size() - 1;
  const int64_t height = left.shape()[1];
  const int64_t width = right.shape()[1];
  Array out = context.allocate(left.dtype(), {segments, height, width});
  const auto kernel = kernels().dense(left.dtype()).multiply;
  const auto multiply = [&](int64_t segment, int64_t first, int64_t last) {
    kernel({last - first, ptr[segment + 1] - ptr[segment], width,
            element_of(left, ptr[segment] * height + first), 1, height,
            element_of(right, ptr[segment] * width),
            element_of(out, (segment * height + first) * width)});
  };
  // A segment with a good part of all the work is shared, by the rows of its result.
  const int64_t longest = std::max(left.shape()[0] / (4 * context.threads()),
                                   8 * kProductsInTask / (height * width + 1));
  const auto is_long = [&](int64_t segment) { return ptr[segment + 1] - ptr[segment] > longest; };
  const int64_t products = (left.shape()[0] / std::max<int64_t>(segments, 1) + 4) * height * width;
  parallel_ranges(context, segments, kProductsInTask / (products + 1),
                  [&](int64_t at, int64_t end) {
                    for (; at < end; ++at) {
                      if (!is_long(at)) multiply(at, 0, height);
                    }
                  });
  for (int64_t segment = 0; segment < segments; ++segment) {
    if (!is_long(segment)) continue;
    parallel_ranges(context, height, 12,
                    [&](int64_t first, int64_t last) { multiply(segment, first, last); });
  }
  return out;
}

const Provides<sparsel::segment_matmul, segment_matmul> kSegmentMatmul;
const Provides<sparsel::segment_outer, segment_outer> kSegmentOuter;

}  // namespace sparsel::cpu
