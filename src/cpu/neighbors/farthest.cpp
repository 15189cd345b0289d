// Each pick depends on the last, so one thread makes a cloud's. The tree confines a pick's work to
// the leaves around it.
#include <algorithm>
#include <numeric>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/neighbors/tree.h"
#include "cpu/parallel.h"
#include "cpu/simd_kernels.h"
#include "ops/neighbors/distances.h"
#include "ops/shapes.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kPicksWorthSorting = 32;

template <class Scalar>
class alignas(64) Picker {
 public:
  void pick(Context* context, const Cloud<Scalar>& cloud, int64_t start, std::span<int64_t> out) {
    order_.reset(cloud.size);
    if (std::ssize(out) >= kPicksWorthSorting) order_.arrange(context, cloud);
    tree_.fill_leaves(context, cloud, order_);
    tree_.add_levels(context);
    uncover(tree_.ids(), of_points_);
    uncover(tree_.lowest_ids(), of_children_);
    farthest_ids_.assign(of_children_.size(), kNoPoint);
    const Coverage<Scalar> coverage{of_points_.data(), of_children_.data(), farthest_ids_.data()};
    const PointKernels<Scalar>& kernel = *kernels().neighbors;
    out[0] = start;
    size_t picked = 1;
    for (; picked < out.size(); ++picked) {
      if (context != nullptr && picked % 64 == 0) context->check_interrupt();
      const Candidate<Scalar> next = kernel.cover(tree_.view(), coverage, cloud[out[picked - 1]]);
      if (next.distance == 0) break;
      out[picked] = next.id;
    }
    if (picked < out.size()) add_duplicates(cloud.size, picked, out);
    for (int64_t& id : out) id += cloud.first;
  }

 private:
  static void uncover(std::span<const int32_t> ids, std::vector<Scalar>& distances) {
    distances.resize(ids.size());
    std::ranges::transform(ids, distances.begin(), [](int32_t id) {
      return id == kNoPoint ? -1 : std::numeric_limits<Scalar>::infinity();
    });
  }

  /// All that are left lie on a picked point.
  static void add_duplicates(int64_t size, size_t picked, std::span<int64_t> out) {
    std::vector<bool> is_taken(size);
    for (const int64_t id : out.first(picked)) is_taken[id] = true;
    for (int64_t id = 0; id < size && picked < out.size(); ++id) {
      if (!is_taken[id]) out[picked++] = id;
    }
    std::ranges::fill(out.subspan(picked), 0);
  }

  PointOrder order_;
  PointTree<Scalar> tree_;
  std::vector<Scalar> of_points_;
  std::vector<Scalar> of_children_;
  std::vector<int32_t> farthest_ids_;
};

}  // namespace

Array farthest_points(Context& context, const Clouds& given, const View& given_counts,
                      const View& given_starts) {
  CheckedClouds x(context, "x", "ptr_x", given);
  const std::vector<int64_t> counts = to_vector(given_counts);
  const std::vector<int64_t> starts = to_vector(given_starts);
  const int64_t dims = given.points.shape()[1];
  std::vector<int64_t> ends(counts.size() + 1);
  std::vector<double> work(counts.size());
  for (int64_t cloud = 0; cloud < std::ssize(counts); ++cloud) {
    const int64_t size = x.size_of(cloud);
    const int64_t count = counts[cloud];
    if (!is_valid_id(count, INT32_MAX)) fail_id("counts", cloud, count, INT32_MAX);
    if (count > 0 && !is_valid_id(starts[cloud], size))
      fail_id("starts", cloud, starts[cloud], size);
    ends[cloud + 1] = ends[cloud] + count;
    const int64_t cycles = dims <= 4 ? 1000 : 100 + size * dims / 8;
    work[cloud] = count == 0 ? 0 : static_cast<double>(count) * cycles + 100.0 * size;
  }

  Array out = allocate<int64_t>(context, ends.back());
  // Only the tree of a heavy cloud is built by all threads, so that must be most of the batch, or
  // long enough to need interrupts.
  const double heavy = std::min(0.9 * std::reduce(work.begin(), work.end()), 2e9);
  const auto run = [&]<class Scalar>(Scalar) {
    std::vector<Picker<Scalar>> pickers(worker_count(context, INT32_MAX));
    for_each_cloud(context, work, heavy, [&](int64_t cloud, int worker, Context* threads) {
      pickers[worker].pick(threads, x.cloud<Scalar>(cloud), starts[cloud],
                           std::span(out.mutable_data<int64_t>() + ends[cloud], counts[cloud]));
    });
  };
  if (suits_float(given.points.dtype(), x.largest())) {
    run(float{});
  } else {
    x.widen(context);
    run(double{});
  }
  return out;
}

const Provides<sparsel::farthest_points, farthest_points> kFarthestPoints;

}  // namespace sparsel::cpu
