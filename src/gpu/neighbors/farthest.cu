// A block takes one cloud. Each thread keeps the distances of its own points.
#include "gpu/backend.h"
#include "gpu/neighbors/clouds.h"

namespace sparsel::gpu {
namespace {

template <class Scalar>
struct FarthestPoint {
  Scalar distance;  // -1 for a point that is taken.
  int32_t id;
};

template <class T, class Scalar>
SPARSEL_KERNEL(kBlockThreads)
void pick_farthest(const T* points, int64_t dims, CloudBounds bounds, const int64_t* ends,
                   const int64_t* starts, Scalar* distances, int64_t* out) {
  const int64_t cloud = blockIdx.x;
  const int64_t begin = bounds.begin(cloud);
  const int64_t end = bounds.begin(cloud + 1);
  if (begin >= end) return;
  int64_t picked = begin + clamp(starts[cloud], 0, end - begin - 1);
  for (int64_t at = ends[cloud]; at < ends[cloud + 1]; ++at) {
    if (threadIdx.x == 0) out[at] = picked;
    FarthestPoint<Scalar> best{-1, static_cast<int32_t>(begin)};
    for (int64_t point = begin + threadIdx.x; point < end; point += kBlockThreads) {
      auto distance = squared_distance<Scalar>(points + point * dims, points + picked * dims, dims);
      if (at > ends[cloud] && distances[point] < distance) distance = distances[point];
      distances[point] = distance = point == picked ? -1 : distance;
      if (distance > best.distance) best = {distance, static_cast<int32_t>(point)};
    }
    across_threads(best, 0, kBlockBits,
                   [](FarthestPoint<Scalar>& mine, FarthestPoint<Scalar> other) {
                     const bool is_tie = other.distance == mine.distance;
                     if (is_tie ? other.id < mine.id : other.distance > mine.distance) mine = other;
                   });
    picked = best.id;
  }
}

Array ends_of_picks(Call& call, CloudBounds bounds, const int64_t* counts, const int64_t* starts) {
  const Check count_check = call.check("counts");
  const Check start_check = call.check("starts");
  return running_totals(call, bounds.count, [=] __device__(int64_t cloud) {
    const int64_t count = counts[cloud];
    const int64_t size = bounds.begin(cloud + 1) - bounds.begin(cloud);
    const bool picks = accept_id(count_check, cloud, count, INT32_MAX) && count > 0 &&
                       accept_id(start_check, cloud, starts[cloud], size);
    return picks ? count : 0;
  });
}

}  // namespace

Array farthest_points(Call& call, const Clouds& x, const View& counts, const View& starts) {
  const double largest = check_clouds(call, kWordsOfX, x);
  const CloudBounds bounds(x);
  const Array ends = ends_of_picks(call, bounds, counts.data<int64_t>(), starts.data<int64_t>());
  const int64_t total = call.read_last(ends);
  return visit_distances(x.points.dtype(), largest, [&]<class T, class Scalar>(T, Scalar) {
    Array out = allocate<int64_t>(call.context(), total);
    if (total == 0) return out;
    Scratch<Scalar> distances(call.context(), bounds.points);
    launch<pick_farthest<T, Scalar>>(call.stream(), grid_for(bounds.count * kBlockThreads),
                                     x.points.data<T>(), x.points.shape()[1], bounds,
                                     ends.data<int64_t>(), starts.data<int64_t>(), distances.data(),
                                     out.mutable_data<int64_t>());
    return out;
  });
}

const Provides<sparsel::farthest_points, farthest_points> kFarthestPoints;

}  // namespace sparsel::gpu
