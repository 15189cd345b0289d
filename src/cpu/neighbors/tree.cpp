#include "cpu/neighbors/tree.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "cpu/parallel.h"
#include "ops/shapes.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kSamples = 16;
constexpr int64_t kPointsInTask = 1024;

uint64_t ordered_bits(float number) {
  const auto bits = std::bit_cast<int32_t>(number);
  return static_cast<uint32_t>(bits ^ (bits >> 31 | INT32_MIN));
}

/// Puts the smallest keys before `middle`. It is std::nth_element without the mispredictions.
void divide(uint64_t* begin, uint64_t* middle, uint64_t* end) {
  for (int budget = 48; begin < middle && middle < end; --budget) {
    if (budget == 0 || end - begin < 4) return std::nth_element(begin, middle, end);
    const uint64_t first = *begin;
    const uint64_t last = end[-1];
    const uint64_t pivot =
        std::clamp(begin[(end - begin) / 2], std::min(first, last), std::max(first, last));
    uint64_t* lower_end = begin;
    for (uint64_t* at = begin; at < end; ++at) {
      const uint64_t key = *at;
      *at = *lower_end;
      *lower_end = key;
      lower_end += key <= pivot ? 1 : 0;
    }
    (lower_end < middle ? begin : end) = lower_end;
  }
}

}  // namespace

void PointOrder::reset(int64_t size) {
  keys_.resize(size);
  std::iota(keys_.begin(), keys_.end(), 0);
}

template <class Scalar>
int64_t PointOrder::split(const Cloud<Scalar>& cloud, Range range) {
  const auto [begin, end] = range;
  if (end - begin <= kFan) return end;
  const Scalar* origin = cloud[(*this)[begin]];
  const int64_t stride = (end - begin) / kSamples;
  int64_t widest = 0;
  Scalar width = 0;
  for (int64_t dim = 0; dim < cloud.dims; ++dim) {
    Scalar low = origin[dim];
    Scalar high = low;
    for (int64_t sample = 0; sample < kSamples; ++sample) {
      const Scalar coordinate = cloud[(*this)[end - 1 - sample * stride]][dim];
      low = std::min(low, coordinate);
      high = std::max(high, coordinate);
    }
    widest = high - low > width ? dim : widest;
    width = std::max(width, high - low);
  }
  const Scalar scale = width >= std::numeric_limits<Scalar>::min() ? 1 / width : 1;
  for (int64_t at = begin; at < end; ++at) {
    const int32_t id = (*this)[at];
    const auto offset = static_cast<float>((cloud[id][widest] - origin[widest]) * scale);
    keys_[at] = ordered_bits(offset) << 32 | id;
  }
  // Between two children of the node that holds the range.
  int64_t child = kFan;
  while (child * kFan < end - begin) child *= kFan;
  const int64_t middle = begin + ceil_div(end - begin, child) / 2 * child;
  divide(keys_.data() + begin, keys_.data() + middle, keys_.data() + end);
  return middle;
}

template <class Scalar>
void PointOrder::split_fully(const Cloud<Scalar>& cloud, Range range) {
  const int64_t middle = split(cloud, range);
  if (middle == range.end) return;
  split_fully(cloud, {range.begin, middle});
  split_fully(cloud, {middle, range.end});
}

template <class Scalar>
void PointOrder::arrange(Context* context, const Cloud<Scalar>& cloud) {
  if (context == nullptr) return split_fully(cloud, {0, cloud.size});
  std::vector<Range> ranges{{0, cloud.size}};
  while (std::ssize(ranges) <
         std::min<int64_t>(8 * context->threads(), cloud.size / kPointsInTask)) {
    std::vector<Range> halves(2 * ranges.size());
    parallel_tasks(*context, std::ssize(ranges), [&](int64_t at, int) {
      const int64_t middle = split(cloud, ranges[at]);
      halves[2 * at] = {ranges[at].begin, middle};
      halves[2 * at + 1] = {middle, ranges[at].end};
    });
    ranges = std::move(halves);
  }
  parallel_tasks(*context, std::ssize(ranges),
                 [&](int64_t at, int) { split_fully(cloud, ranges[at]); });
}

template <class Scalar>
void PointTree<Scalar>::fill_leaves(Context* context, const Cloud<Scalar>& cloud,
                                    const PointOrder& order) {
  const int64_t dims = cloud.dims;
  const int64_t leaves = ceil_div(cloud.size, kFan);
  points_.resize(leaves * dims * kFan);
  ids_.resize(leaves * kFan);
  std::fill(points_.end() - dims * kFan, points_.end(), std::numeric_limits<Scalar>::infinity());
  std::fill(ids_.end() - kFan, ids_.end(), kNoPoint);
  spread(context, cloud.size, 4 * kPointsInTask, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      const Scalar* point = cloud[ids_[at] = order[at]];
      Scalar* place = points_.data() + at / kFan * dims * kFan + at % kFan;
      for (int64_t dim = 0; dim < dims; ++dim) place[dim * kFan] = point[dim];
    }
  });
  view_ = {};
  view_.dims = dims;
  view_.leaves = leaves;
  view_.points = points_.data();
  view_.ids = ids_.data();
}

/// Gives a child its box and its lowest id.
template <class Scalar>
void PointTree<Scalar>::enclose(int level, int64_t child) {
  const int64_t dims = view_.dims;
  const int64_t node = view_.first_node[level] + child / kFan;
  const int64_t own = level == 0 ? child : view_.first_node[level - 1] + child;
  const int32_t* ids = (level == 0 ? ids_ : lowest_ids_).data() + own * kFan;
  const int64_t used = kFan - std::count(ids, ids + kFan, kNoPoint);
  lowest_ids_[node * kFan + child % kFan] = *std::min_element(ids, ids + used);
  for (int64_t dim = 0; dim < dims; ++dim) {
    const int64_t row = (own * dims + dim) * kFan;
    const Scalar* lows = level == 0 ? &points_[row] : &boxes_[2 * row];
    const Scalar* highs = level == 0 ? lows : lows + kFan;
    Scalar low = lows[0];
    Scalar high = highs[0];
    for (int64_t at = 1; at < used; ++at) {
      low = std::min(low, lows[at]);
      high = std::max(high, highs[at]);
    }
    Scalar* box = &boxes_[(node * dims + dim) * 2 * kFan + child % kFan];
    box[0] = low;
    box[kFan] = high;
  }
}

template <class Scalar>
void PointTree<Scalar>::add_levels(Context* context) {
  int64_t nodes = 0;
  for (int64_t count = view_.leaves; count > 1 || view_.levels == 0; nodes += count) {
    view_.first_node[view_.levels++] = nodes;
    count = ceil_div(count, kFan);
  }
  boxes_.assign(nodes * view_.dims * 2 * kFan, std::numeric_limits<Scalar>::infinity());
  lowest_ids_.assign(nodes * kFan, kNoPoint);
  int64_t children = view_.leaves;
  for (int level = 0; level < view_.levels; ++level, children = ceil_div(children, kFan)) {
    spread(context, children, kPointsInTask, [&](int64_t begin, int64_t end) {
      for (; begin < end; ++begin) enclose(level, begin);
    });
  }
  view_.boxes = boxes_.data();
  view_.lowest_ids = lowest_ids_.data();
}

template void PointOrder::arrange(Context*, const Cloud<float>&);
template void PointOrder::arrange(Context*, const Cloud<double>&);
template class PointTree<float>;
template class PointTree<double>;

}  // namespace sparsel::cpu
