// A checked copy of a batch of clouds, and how to share its work between threads.
#pragma once

#include <span>
#include <vector>

#include "cpu/neighbors/simd_kernels.h"
#include "sparsel/neighbors.h"

namespace sparsel::cpu {

template <class Scalar>
struct Cloud {
  const Scalar* points;
  int64_t dims;
  int64_t first;  // In the batch.
  int64_t size;

  const Scalar* operator[](int64_t id) const { return points + id * dims; }
};

class CheckedClouds {
 public:
  CheckedClouds(Context& context, std::string_view name, std::string_view ptr_name,
                const Clouds& given);

  double largest() const { return largest_; }
  void widen(Context& context);

  int64_t size_of(int64_t cloud) const { return end_of(cloud) - end_of(cloud - 1); }

  template <class Scalar>
  Cloud<Scalar> cloud(int64_t number) const {
    const int64_t dims = points_.shape()[1];
    const int64_t first = end_of(number - 1);
    return {points_.data<Scalar>() + first * dims, dims, first, size_of(number)};
  }

 private:
  int64_t end_of(int64_t cloud) const { return ptr_[std::min<size_t>(cloud + 1, ptr_.size() - 1)]; }

  Array points_;
  std::vector<int64_t> ptr_;
  double largest_ = 0;
};

/// Runs run(cloud, worker, context) for each cloud that has any `work`, in cycles. The light ones
/// run side by side and get no context. Each of the others then has all threads.
void for_each_cloud(Context& context, std::span<const double> work, double heavy,
                    FunctionRef<void(int64_t, int, Context*)> run);

/// parallel_ranges, or without a context a plain call.
void spread(Context* context, int64_t size, int64_t grain, FunctionRef<void(int64_t, int64_t)> run);

}  // namespace sparsel::cpu
