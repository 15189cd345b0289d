#include "gpu/neighbors/clouds.h"

namespace sparsel::gpu {
namespace {

template <class T>
void survey_coordinates(Call& call, const CloudWords& words, const View& points, int64_t* largest) {
  constexpr int64_t kMostThreads = 1 << 14;
  const Check nan_check = call.check(words.nan);
  const Check size_check = call.check(words.too_large);
  const T* numbers = points.data<T>();
  const int64_t count = points.size();
  const int64_t dims = points.shape()[1];
  for_each(call, std::min(count, kMostThreads), [=] __device__(int64_t at) {
    double highest = 0;
    for (; at < count; at += kMostThreads) {
      const double size = numbers[at] < 0 ? -numbers[at] : numbers[at];
      if (size < kCoordinateLimit) {
        highest = size > highest ? size : highest;
      } else if (size >= kCoordinateLimit) {
        refuse(size_check, at, at / dims);
      } else {
        refuse(nan_check, at, at / dims);
      }
    }
    device::atomic_max(largest, __builtin_bit_cast(int64_t, highest));
  });
}

}  // namespace

double check_clouds(Call& call, const CloudWords& words, const Clouds& clouds) {
  if (clouds.ptr) check_pointers(call, words.pointers, CloudBounds(clouds).pointers);
  const Array largest = allocate<int64_t>(call.context(), 1);
  fill_zeros(call, largest);
  const bool is_double = clouds.points.dtype() == DType::kFloat64;
  (is_double
       ? survey_coordinates<double>
       : survey_coordinates<float>)(call, words, clouds.points, largest.mutable_data<int64_t>());
  return __builtin_bit_cast(double, call.read_last(largest));
}

}  // namespace sparsel::gpu
