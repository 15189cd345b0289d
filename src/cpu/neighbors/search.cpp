// Each cloud gets a tree, or in many dimensions just its leaves. The results wait in lists of int32
// until every query's count is known.
#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "cpu/backend.h"
#include "cpu/neighbors/tree.h"
#include "cpu/parallel.h"
#include "cpu/simd_kernels.h"
#include "ops/neighbors/distances.h"
#include "ops/shapes.h"

namespace sparsel::cpu {
namespace {

// In cycles. A longer cloud would keep an interrupt waiting, and a shorter is not worth sharing.
constexpr double kLongestAlone = 5e7;
constexpr double kShortestShared = 2e5;

template <class Scalar>
void sort_nearest(Scalar* distances, int32_t* ids, int64_t count, int64_t most) {
  std::vector<std::pair<Scalar, int32_t>> all(count);
  for (int64_t at = 0; at < count; ++at) all[at] = {distances[at], ids[at]};
  const int64_t kept = std::min(count, most);
  std::nth_element(all.begin(), all.begin() + kept, all.end());
  std::sort(all.begin(), all.begin() + kept);
  for (int64_t at = 0; at < kept; ++at) std::tie(distances[at], ids[at]) = all[at];
}

/// A box prunes less with each dimension, and a few queries do not pay for the sorting.
bool wants_tree(int64_t points, int64_t dims, int64_t queries) {
  return queries >= 64 &&
         static_cast<double>(points) > 32 * std::exp2(static_cast<double>(dims) / 2);
}

double cycles_of_query(int64_t points, int64_t dims, int64_t queries, int64_t k) {
  const int64_t measured =
      wants_tree(points, dims, queries) ? std::min(points, 256 + 4 * k) : points;
  const int64_t cycles = 100 + measured * (dims + 8) / 8 + 10 * std::min(k, points);
  return static_cast<double>(cycles);
}

template <class Scalar>
class Searcher {
 public:
  Searcher(Context& context, const CheckedClouds& x, const CheckedClouds& y, int64_t queries,
           const Search& search)
      : x_(&x),
        y_(&y),
        search_(search),
        workers_(worker_count(context, INT32_MAX)),
        ends_(queries + 1) {}

  void search_cloud(int64_t number, int worker, Context* context) {
    const Cloud<Scalar> x = x_->cloud<Scalar>(number);
    const Cloud<Scalar> y = y_->cloud<Scalar>(number);
    Worker& own = workers_[worker];
    const bool has_tree = wants_tree(x.size, x.dims, y.size);
    own.order.reset(x.size);
    if (has_tree) own.order.arrange(context, x);
    own.tree.fill_leaves(context, x, own.order);
    if (has_tree) own.tree.add_levels(context);
    if (x_ != y_) own.order.reset(y.size);
    if (x_ != y_ && has_tree) own.order.arrange(context, y);
    if (context == nullptr) return answer(own, x, y, 0, y.size, own);

    const double cycles = kFan * cycles_of_query(x.size, x.dims, y.size, search_.k);
    const int64_t step = kFan * static_cast<int64_t>(std::ceil(kShortestShared / 2 / cycles));
    parallel_tasks(*context, ceil_div(y.size, step), [&](int64_t task, int helper) {
      answer(own, x, y, task * step, std::min(y.size, (task + 1) * step), workers_[helper]);
    });
  }

  Array finish(Context& context) {
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
    Array pairs = context.allocate(DType::kInt64, {2, ends_.back()});
    int64_t* queries = pairs.mutable_data<int64_t>() + (search_.flips ? ends_.back() : 0);
    int64_t* points = pairs.mutable_data<int64_t>() + (search_.flips ? 0 : ends_.back());
    std::vector<const Answers*> all;
    for (const Worker& worker : workers_) {
      for (const Answers& answers : worker.answers) all.push_back(&answers);
    }
    parallel_tasks(context, std::ssize(all), [&](int64_t task, int) {
      const int32_t* found = all[task]->points.data();
      for (const int32_t query : all[task]->queries) {
        const int64_t count = ends_[query + 1] - ends_[query];
        std::fill_n(queries + ends_[query], count, query);
        std::copy_n(found, count, points + ends_[query]);
        found += count;
      }
    });
    return pairs;
  }

 private:
  struct Answers {
    std::vector<int32_t> queries;
    std::vector<int32_t> points;
  };

  struct alignas(64) Worker {
    PointOrder order;
    PointTree<Scalar> tree;
    // Not cleared, so that only what is found takes memory, however many may be.
    std::unique_ptr<Scalar[]> distances;
    std::unique_ptr<int32_t[]> ids;
    int64_t room = 0;
    std::vector<Answers> answers;
  };

  /// For a stretch of the queries, in the order that `builder` has given them.
  void answer(const Worker& builder, const Cloud<Scalar>& x, const Cloud<Scalar>& y, int64_t begin,
              int64_t end, Worker& worker) {
    Queries<Scalar> queries{};
    queries.most = std::min(search_.k + (search_.skips_same_index ? 1 : 0), x.size);
    queries.reach = squared_reach<Scalar>(search_.radius);
    queries.last_reach = -1;
    queries.room = 2 * queries.most + 4 * kFan;
    if (worker.room < queries.room) {
      worker.distances = std::make_unique_for_overwrite<Scalar[]>((kFan + 1) * queries.room);
      worker.ids = std::make_unique_for_overwrite<int32_t[]>((kFan + 1) * queries.room);
      worker.room = queries.room;
    }
    queries.distances = worker.distances.get();
    queries.ids = worker.ids.get();
    const PointKernels<Scalar>& kernel = *kernels().neighbors;
    for (; begin < end; begin += kFan) {
      queries.count = static_cast<int>(std::min<int64_t>(kFan, end - begin));
      for (int at = 0; at < queries.count; ++at) queries.points[at] = y[builder.order[begin + at]];
      kernel.search(builder.tree.view(), queries);
      for (int at = 0; at < queries.count; ++at) {
        keep(y.first + builder.order[begin + at], x.first, queries.ids + at * queries.room,
             queries.found[at], worker.answers);
      }
    }
  }

  void keep(int64_t query, int64_t first_point, int32_t* ids, int64_t count,
            std::vector<Answers>& all) {
    for (int64_t at = 0; at < count; ++at) ids[at] += static_cast<int32_t>(first_point);
    if (search_.skips_same_index && count > 0 && ids[0] == query) {
      ++ids, --count;
    } else if (search_.skips_same_index) {
      count = std::min(std::remove(ids, ids + count, query) - ids, search_.k);
    }
    if (all.empty() || all.back().points.size() + count > all.back().points.capacity()) {
      all.emplace_back().points.reserve(std::max(count, 2 * kGrain));
    }
    all.back().queries.push_back(static_cast<int32_t>(query));
    all.back().points.insert(all.back().points.end(), ids, ids + count);
    ends_[query + 1] = count;
  }

  const CheckedClouds* x_;
  const CheckedClouds* y_;
  Search search_;
  std::vector<Worker> workers_;
  std::vector<int64_t> ends_;  // Of each query's pairs. Until `finish`, their number.
};

bool are_same(const Clouds& x, const Clouds& y) {
  const auto is_same = [](const View& left, const View& right) {
    return left.data() == right.data() && left.shape() == right.shape();
  };
  return is_same(x.points, y.points) &&
         (x.ptr && y.ptr ? is_same(*x.ptr, *y.ptr) : !x.ptr && !y.ptr);
}

}  // namespace

void sort_candidates(float* distances, int32_t* ids, int64_t count, int64_t most) {
  sort_nearest(distances, ids, count, most);
}

void sort_candidates(double* distances, int32_t* ids, int64_t count, int64_t most) {
  sort_nearest(distances, ids, count, most);
}

Array find_neighbors(Context& context, const Clouds& given_x, const Clouds& given_y,
                     const Search& search) {
  CheckedClouds x(context, "x", "ptr_x", given_x);
  std::optional<CheckedClouds> other;
  CheckedClouds& y = are_same(given_x, given_y) ? x : other.emplace(context, "y", "ptr_y", given_y);
  if (search.k == 0 || search.radius == 0) return context.allocate(DType::kInt64, {2, 0});

  std::vector<double> work(std::min(given_x.count(), given_y.count()));
  for (int64_t cloud = 0; cloud < std::ssize(work); ++cloud) {
    const int64_t points = x.size_of(cloud);
    const int64_t queries = points == 0 ? 0 : y.size_of(cloud);
    work[cloud] = static_cast<double>(queries) *
                  cycles_of_query(points, given_x.points.shape()[1], queries, search.k);
  }
  const double share = std::reduce(work.begin(), work.end()) / (4 * context.threads());
  const auto run = [&]<class Scalar>(Scalar) {
    Searcher<Scalar> searcher(context, x, y, given_y.points.shape()[0], search);
    for_each_cloud(context, work, std::clamp(share, kShortestShared, kLongestAlone),
                   [&](int64_t cloud, int worker, Context* threads) {
                     searcher.search_cloud(cloud, worker, threads);
                   });
    return searcher.finish(context);
  };
  if (suits_float(given_x.points.dtype(), std::max(x.largest(), y.largest()))) return run(float{});
  x.widen(context);
  y.widen(context);
  return run(double{});
}

const Provides<sparsel::find_neighbors, find_neighbors> kFindNeighbors;

}  // namespace sparsel::cpu
