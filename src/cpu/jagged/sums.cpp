#include <algorithm>
#include <array>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/jagged/offset_block.h"
#include "cpu/jagged/segment_writer.h"
#include "cpu/loops/scan.h"
#include "cpu/parallel.h"
#include "cpu/simd/elements.h"
#include "ops/errors.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

template <class T>
constexpr bool kIsIndex = std::is_integral_v<T> && sizeof(T) >= 4;

/// Throws if a running sum of in[begin, end) does not fit T.
template <class T>
void check_running_sum(const T* in, int64_t begin, int64_t end) {
  T sum = 0;
  for (int64_t at = begin; at < end; ++at) {
    if (!__builtin_add_overflow(sum, in[at], &sum)) continue;
    fail(Argument{"t_in"}, "[", at, "] is ", static_cast<int64_t>(in[at]),
         ", which makes the running sum overflow its dtype");
  }
}

template <class T>
void scan_row(const T* in, int64_t begin, int64_t size, T* out) {
  if constexpr (kIsIndex<T>) {
    if (scan_from(T{0}, in + begin, size, out)) check_running_sum(in, begin, begin + size);
  } else {
    Accumulator<T> sum = 0;
    for (int64_t at = 0; at < size; ++at) {
      sum += common::load<1>(in + begin + at);
      common::store<1>(out + at, sum);
      if constexpr (std::is_integral_v<T>) {
        if (sum != static_cast<T>(sum)) check_running_sum(in, begin, begin + size);
      }
    }
  }
}

/// Only the whole sum has to fit T.
template <class T>
[[gnu::noinline]] T exact_sum(const T* numbers, int64_t size, int64_t segment) {
  std::conditional_t<sizeof(T) == 8, __int128_t, int64_t> sum = 0;
  for (int64_t at = 0; at < size; ++at) sum += numbers[at];
  require(sum == static_cast<T>(sum), "the sum of segment ", segment,
          " overflows the dtype of values");
  return static_cast<T>(sum);
}

/// Small numbers that are not negative cannot overflow, so they need no wider lanes.
template <class T>
SPARSEL_INLINE T integer_sum(const T* numbers, int64_t size, int64_t segment) {
  using Unsigned = std::make_unsigned_t<T>;
  if (size < 16) {
    T sum = 0;
    for (int64_t at = 0; at < size; ++at) {
      if (__builtin_add_overflow(sum, numbers[at], &sum)) return exact_sum(numbers, size, segment);
    }
    return sum;
  }
  Unsigned sum = 0;
  Unsigned bits = 0;
#pragma GCC unroll 4
  for (int64_t at = 0; at < size; ++at) {
    sum += numbers[at];
    bits |= numbers[at];
  }
  T most = 0;
  return __builtin_mul_overflow(bits, size, &most) ? exact_sum(numbers, size, segment)
                                                   : static_cast<T>(sum);
}

/// The gather-and-reduce loop would serve, but staging its ids costs more than these sums: it took
/// three times as long on segments of one element.
template <class T>
SPARSEL_INLINE T float_sum(const T* numbers, int64_t size) {
  using Sum = Accumulator<T>;
  constexpr int kLanes = 16 / sizeof(Sum);
  constexpr int kChains = 4;
  Sum sum = 0;
  int64_t at = 0;
  if (size >= 16) {
    std::array<common::Vector<Sum, kLanes>, kChains> sums{};
    for (; at + kChains * kLanes <= size; at += kChains * kLanes) {
      SPARSEL_UNROLL
      for (int chain = 0; chain < kChains; ++chain) {
        sums[chain] += common::load<kLanes>(numbers + at + chain * kLanes);
      }
    }
    sum = common::sum_lanes<Sum, kLanes>((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  for (; at < size; ++at) sum = common::add<Sum, 1>(sum, common::load<1>(numbers + at));
  T result;
  common::store<1>(&result, sum);
  return result;
}

template <class T>
SPARSEL_INLINE T sum_of(const T* numbers, int64_t size, int64_t segment) {
  if constexpr (std::is_integral_v<T>) {
    return integer_sum(numbers, size, segment);
  } else {
    return float_sum(numbers, size);
  }
}

template <class T, class Offset>
void sum_segments(int64_t batch_size, const OffsetBlock<Offset>& ptr, int64_t begin, int64_t end,
                  const T* numbers, T* sums) {
  int64_t first = ptr[begin] * batch_size;
  if (batch_size == 1 && ptr.is_one_hot()) {
    for (; begin < end; ++begin) sums[begin] = sum_of(numbers + first++, 1, begin);
  }
  for (; begin < end; ++begin) {
    const int64_t last = ptr[begin + 1] * batch_size;
    sums[begin] = sum_of(numbers + first, last - first, begin);
    first = last;
  }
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
      if (rows == 1) {
        const int64_t size = width - zeros;
        if (inclusive_scan(context, in, size, sums + zeros)) check_running_sum(in, 0, size);
        return;
      }
    }
    parallel_ranges(context, rows, 1 + 4 * kGrain / width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        sums[row * width] = T{};
        scan_row(in, row * in_width, width - zeros, sums + row * width + zeros);
      }
    });
  });
  return out;
}

Array segment_sum_csr(Context& context, int64_t batch_size, const View& csr_seg,
                      const View& values) {
  const int64_t limit = batch_size > 0 ? values.size() / batch_size : kNoLimit;
  const int64_t segments = csr_seg.size() - 1;
  Array out = context.allocate(values.dtype(), {segments});
  const int64_t grain = segments_per_task(segments, Bytes(values).size / 2.0);
  const auto sum_range = [&](int64_t begin, int64_t end) {
    visit_number(values.dtype(), [&]<class T>(T) {
      visit_index(csr_seg.dtype(), [&]<class Offset>(Offset) {
        for (int64_t first = begin; first < end; first += kBlock) {
          const int64_t last = std::min<int64_t>(first + kBlock, end);
          sum_segments(batch_size, OffsetBlock(csr_seg.data<Offset>(), first, last, limit), first,
                       last, values.data<T>(), out.mutable_data<T>());
        }
      });
    });
  };
  with_checked_offsets(context, "csr_seg", csr_seg, limit,
                       [&] { parallel_ranges(context, segments, grain, sum_range); });
  return out;
}

const Provides<sparsel::cumsum, cumsum> kCumsum;
const Provides<sparsel::segment_sum_csr, segment_sum_csr> kSegmentSumCsr;

}  // namespace sparsel::cpu
