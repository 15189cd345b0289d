#include <algorithm>

#include "cpu/indices.h"
#include "cpu/operators.h"
#include "cpu/parallel.h"
#include "cpu/scan.h"
#include "cpu/segment_writer.h"
#include "cpu/simd/elements.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

template <class T>
constexpr bool kIsIndex = std::is_integral_v<T> && sizeof(T) >= 4;

template <class T>
void scan_row(const T* in, int64_t size, T* out) {
  if constexpr (kIsIndex<T>) {
    scan_from(T{0}, in, size, out);
  } else {
    Accumulator<T> sum = 0;
    for (int64_t at = 0; at < size; ++at) {
      sum += common::load<1>(in + at);
      common::store<1>(out + at, sum);
    }
  }
}

template <class T>
Array sum_integers(Context& context, int64_t batch_size, Indices ptr, const View& values) {
  const int64_t segments = ptr.size() - 1;
  Array out = allocate<T>(context, segments);
  const int64_t grain = segments_per_task(segments, Bytes(values).size / 2.0);
  parallel_ranges(context, segments, grain, [&](int64_t begin, int64_t end) {
    const T* numbers = values.data<T>();
    T* sums = out.mutable_data<T>();
    for (int64_t segment = begin, first = ptr[begin] * batch_size; segment < end; ++segment) {
      const int64_t last = ptr[segment + 1] * batch_size;
      sums[segment] = wrapping_sum(numbers + first, last - first);
      first = last;
    }
  });
  return out;
}

/// A gather-and-reduce of one column, whose order of summation does not depend on the threads.
Array sum_floats(Context& context, int64_t batch_size, const View& csr_seg, const View& values) {
  const Indices ptr(csr_seg);
  const int64_t segments = ptr.size() - 1;
  std::optional<Array> scaled;
  if (batch_size != 1 || ptr[0] != 0) {
    auto* scaled_ptr =
        scaled.emplace(allocate<int64_t>(context, ptr.size())).mutable_data<int64_t>();
    for (int64_t at = 0; at <= segments; ++at) scaled_ptr[at] = (ptr[at] - ptr[0]) * batch_size;
  }
  const View column(values.data<char>() + ptr[0] * batch_size * size_of(values.dtype()),
                    values.dtype(), {(ptr[segments] - ptr[0]) * batch_size, 1});
  Array out = context.allocate(values.dtype(), {segments});
  const Array sums =
      spmm(context, {scaled ? View(*scaled) : csr_seg}, column, Reduce::kSum, false).out;
  std::copy_n(sums.data<char>(), Bytes(sums).size, out.mutable_data<char>());
  return out;
}

}  // namespace

Array cumsum(Context& context, const View& t_in, Scan scan) {
  const bool is_matrix = scan == Scan::kComplete && t_in.shape().rank() == 2;
  const int64_t rows = is_matrix ? t_in.shape()[0] : 1;
  const int64_t in_width = is_matrix ? t_in.shape()[1] : t_in.size();
  const int64_t width = in_width + (scan == Scan::kComplete ? 1 : 0);
  const int64_t zeros = scan == Scan::kInclusive ? 0 : 1;
  Array out = context.allocate(t_in.dtype(), is_matrix                 ? Shape{rows, width}
                                             : scan == Scan::kComplete ? Shape{width}
                                                                       : t_in.shape());
  if (out.size() == 0) return out;
  visit_number(t_in.dtype(), [&]<class T>(T) {
    const T* in = t_in.data<T>();
    T* sums = out.mutable_data<T>();
    // Only integers can share a row among threads: the rounding of floats would depend on it.
    if constexpr (kIsIndex<T>) {
      sums[0] = 0;
      if (rows == 1) return inclusive_scan(context, in, width - zeros, sums + zeros);
    }
    parallel_ranges(context, rows, 1 + 4 * kGrain / width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        sums[row * width] = T{};
        scan_row(in + row * in_width, width - zeros, sums + row * width + zeros);
      }
    });
  });
  return out;
}

Array segment_sum_csr(Context& context, int64_t batch_size, const View& csr_seg,
                      const View& values) {
  check_offsets(context, "csr_seg", csr_seg,
                batch_size > 0 ? values.size() / batch_size : kNoLimit);
  return visit_number(values.dtype(), [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return sum_integers<T>(context, batch_size, Indices(csr_seg), values);
    } else {
      return sum_floats(context, batch_size, csr_seg, values);
    }
  });
}

}  // namespace sparsel::cpu
