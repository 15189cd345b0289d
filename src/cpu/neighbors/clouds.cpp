#include "cpu/neighbors/clouds.h"

#include <bit>
#include <mutex>

#include "cpu/indices.h"
#include "cpu/parallel.h"
#include "ops/neighbors/distances.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

constexpr double kCyclesInTask = 5e4;

/// As integers, since those put NaN above every number.
template <class Scalar>
double largest_size(Context& context, const Scalar* numbers, int64_t count) {
  using Bits = std::conditional_t<sizeof(Scalar) == 4, int32_t, int64_t>;
  Bits largest = 0;
  std::mutex mutex;
  parallel_ranges(context, count, 8 * kGrain, [&](int64_t begin, int64_t end) {
    Bits here = 0;
    for (; begin < end; ++begin)
      here = std::max(here, std::bit_cast<Bits>(std::abs(numbers[begin])));
    const std::scoped_lock lock(mutex);
    largest = std::max(largest, here);
  });
  return std::bit_cast<Scalar>(largest);
}

}  // namespace

CheckedClouds::CheckedClouds(Context& context, std::string_view name, std::string_view ptr_name,
                             const Clouds& given)
    : points_(snapshot(context, given.points)), ptr_{0, given.points.shape()[0]} {
  if (given.ptr) {
    ptr_ = to_vector(*given.ptr);
    check_pointers(context, ptr_name, ptr_, points_.shape()[0]);
  }
  visit_dtype<float, double>(points_.dtype(), [&]<class Scalar>(Scalar) {
    const auto* numbers = points_.data<Scalar>();
    largest_ = largest_size(context, numbers, points_.size());
    if (largest_ < kCoordinateLimit) return;
    int64_t at = 0;
    while (std::abs(numbers[at]) < kCoordinateLimit) ++at;
    fail(Argument{name}, "[", at / points_.shape()[1], "] has a coordinate that is ",
         std::isnan(numbers[at]) ? "NaN" : "infinite, or above 2^500");
  });
}

void CheckedClouds::widen(Context& context) {
  if (points_.dtype() == DType::kFloat64) return;
  Array wide = context.allocate(DType::kFloat64, points_.shape());
  std::copy_n(points_.data<float>(), points_.size(), wide.mutable_data<double>());
  points_ = std::move(wide);
}

void for_each_cloud(Context& context, std::span<const double> work, double heavy,
                    FunctionRef<void(int64_t, int, Context*)> run) {
  const int64_t clouds = std::ssize(work);
  std::vector<int64_t> task_ends{0};
  double in_task = 0;
  for (int64_t cloud = 0; cloud < clouds; ++cloud) {
    in_task += work[cloud] > heavy ? 0 : work[cloud];
    if (in_task < kCyclesInTask && cloud + 1 < clouds) continue;
    task_ends.push_back(cloud + 1);
    in_task = 0;
  }
  parallel_tasks(context, std::ssize(task_ends) - 1, [&](int64_t task, int worker) {
    for (int64_t cloud = task_ends[task]; cloud < task_ends[task + 1]; ++cloud) {
      if (work[cloud] > 0 && work[cloud] <= heavy) run(cloud, worker, nullptr);
    }
  });
  for (int64_t cloud = 0; cloud < clouds; ++cloud) {
    if (work[cloud] > heavy) run(cloud, 0, &context);
  }
}

void spread(Context* context, int64_t size, int64_t grain,
            FunctionRef<void(int64_t, int64_t)> run) {
  if (context == nullptr) return run(0, size);
  parallel_ranges(*context, size, grain, run);
}

}  // namespace sparsel::cpu
