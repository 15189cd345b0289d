// Each thread takes a query through its whole cloud, first to count and then to keep the nearest in
// order. Neighbouring threads read the same point at once.
#include "gpu/backend.h"
#include "gpu/neighbors/clouds.h"

namespace sparsel::gpu {
namespace {

template <class T, class Scalar>
struct CloudScan {
  /// Calls visit(point, distance) for those within reach, until it returns false.
  template <class Visitor>
  SPARSEL_DEVICE void run(int64_t query, const Visitor& visit) const {
    const int64_t cloud = y_bounds.cloud_of(query);
    const int64_t end = x_bounds.begin(cloud + 1);
    for (int64_t point = x_bounds.begin(cloud); point < end; ++point) {
      const auto distance = squared_distance<Scalar>(x + point * dims, y + query * dims, dims);
      const bool is_wanted = distance <= reach && (point != query || !skips_same_index);
      if (is_wanted && !visit(point, distance)) return;
    }
  }

  const T* x;
  const T* y;
  CloudBounds x_bounds;
  CloudBounds y_bounds;
  int64_t dims;
  Scalar reach;
  bool skips_same_index;
};

template <class T, class Scalar>
Array search_clouds(Call& call, const Clouds& x, const Clouds& y, const Search& search) {
  const CloudScan<T, Scalar> scan{x.points.data<T>(),     y.points.data<T>(),
                                  CloudBounds(x),         CloudBounds(y),
                                  x.points.shape()[1],    squared_reach<Scalar>(search.radius),
                                  search.skips_same_index};
  const int64_t queries = y.points.shape()[0];
  const int64_t k = search.k;
  const Array totals = running_totals(call, queries, [=] __device__(int64_t query) {
    int64_t count = 0;
    if (k > 0) scan.run(query, [&](int64_t, Scalar) { return ++count < k; });
    return count;
  });
  const int64_t total = call.read_last(totals);
  Array pairs = call.context().allocate(DType::kInt64, {2, total});
  Scratch<Scalar> scratch(call.context(), total);
  const auto* ends = totals.data<int64_t>();
  int64_t* owners = pairs.mutable_data<int64_t>() + (search.flips ? total : 0);
  int64_t* points = pairs.mutable_data<int64_t>() + (search.flips ? 0 : total);
  Scalar* distances = scratch.data();
  for_each(call, queries, [=] __device__(int64_t query) {
    const int64_t first = ends[query];
    const int64_t last = ends[query + 1];
    if (first == last) return;
    for (int64_t at = first; at < last; ++at) owners[at] = query;
    int64_t end = first;
    Scalar farthest = 0;
    scan.run(query, [&](int64_t point, Scalar distance) {
      if (end == last && distance >= farthest) return true;
      int64_t at = end < last ? end++ : last - 1;
      for (; at > first && distances[at - 1] > distance; --at) {
        distances[at] = distances[at - 1];
        points[at] = points[at - 1];
      }
      distances[at] = distance;
      points[at] = point;
      farthest = distances[end - 1];
      return true;
    });
  });
  return pairs;
}

}  // namespace

Array find_neighbors(Call& call, const Clouds& x, const Clouds& y, const Search& search) {
  const double largest_x = check_clouds(call, kWordsOfX, x);
  const double largest = std::max(largest_x, check_clouds(call, kWordsOfY, y));
  return visit_distances(x.points.dtype(), largest, [&](auto element, auto scalar) {
    return search_clouds<decltype(element), decltype(scalar)>(call, x, y, search);
  });
}

const Provides<sparsel::find_neighbors, find_neighbors> kFindNeighbors;

}  // namespace sparsel::gpu
