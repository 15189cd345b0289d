#include "cpu/loops/scan.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <vector>

#include "cpu/crowding.h"
#include "cpu/indices.h"
#include "cpu/parallel.h"
#include "ops/errors.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kScanGrain = 8 * kGrain;

template <class T>
T wrapping_sum(const T* numbers, int64_t size) {
  std::make_unsigned_t<T> sum = 0;
#pragma GCC unroll 4
  for (int64_t at = 0; at < size; ++at) sum += numbers[at];
  return static_cast<T>(sum);
}

template <class In, class Out>
bool scan_chunks(Context& context, const Chunks& chunks, const std::vector<int64_t>& starts,
                 const In* in, Out* out) {
  std::atomic<bool> has_negative = false;
  parallel_tasks(context, chunks.count(), [&](int64_t chunk, int) {
    const int64_t begin = chunks.begin(chunk);
    const auto start = static_cast<Out>(starts[chunk]);
    if (scan_from(start, in + begin, chunks.end(chunk) - begin, out + begin)) has_negative = true;
  });
  return has_negative;
}

}  // namespace

template <class T>
bool inclusive_scan(Context& context, const T* in, int64_t size, T* out) {
  // Chunks take a second pass, which only other threads can pay for.
  const Chunks chunks(context, size, size > kScanGrain && is_crowded() ? size : kScanGrain, 4);
  std::vector<int64_t> starts(chunks.count());
  parallel_tasks(context, chunks.count() - 1, [&](int64_t chunk, int) {
    const int64_t begin = chunks.begin(chunk);
    starts[chunk + 1] = wrapping_sum(in + begin, chunks.end(chunk) - begin);
  });
  scan_from(int64_t{0}, starts.data(), chunks.count(), starts.data());
  return scan_chunks(context, chunks, starts, in, out);
}

template bool inclusive_scan(Context&, const int32_t*, int64_t, int32_t*);
template bool inclusive_scan(Context&, const int64_t*, int64_t, int64_t*);

int64_t add_lengths(std::string_view name, int64_t sum, int64_t more) {
  require(!__builtin_add_overflow(sum, more, &sum), "the sum of ", name, " overflows");
  return sum;
}

int64_t sum_lengths(std::string_view name, const View& lengths, int64_t begin, int64_t end) {
  return visit_index(lengths.dtype(), [&]<class T>(T) {
    // A block of small lengths cannot overflow even their own type, so it needs no wider lanes.
    constexpr int64_t kLengths = 1024;
    constexpr T kSmall = std::numeric_limits<T>::max() / kLengths;
    const T* data = lengths.data<T>();
    int64_t total = 0;
    for (int64_t first = begin; first < end; first += kLengths) {
      const int64_t last = std::min(first + kLengths, end);
      std::make_unsigned_t<T> sum = 0;
      std::make_unsigned_t<T> bits = 0;
#pragma GCC unroll 4
      for (int64_t at = first; at < last; ++at) {
        sum += data[at];
        bits |= data[at];
      }
      if (bits <= kSmall) {
        total = add_lengths(name, total, static_cast<int64_t>(sum));
        continue;
      }
      for (int64_t at = first; at < last; ++at) {
        if (data[at] < 0) fail_negative(name, at, data[at]);
        total = add_lengths(name, total, data[at]);
      }
    }
    return total;
  });
}

Array offsets_of(Context& context, std::string_view name, const View& lengths) {
  const Chunks chunks(context, lengths.size(), kScanGrain, 4);
  std::vector<int64_t> starts(chunks.count() + 1);
  parallel_tasks(context, chunks.count(), [&](int64_t chunk, int) {
    starts[chunk + 1] = sum_lengths(name, lengths, chunks.begin(chunk), chunks.end(chunk));
  });
  for (int64_t chunk = 0; chunk < chunks.count(); ++chunk) {
    starts[chunk + 1] = add_lengths(name, starts[chunk], starts[chunk + 1]);
  }
  const bool is_narrow = starts.back() <= std::numeric_limits<int32_t>::max();
  Array offsets = context.allocate(is_narrow ? DType::kInt32 : DType::kInt64, {lengths.size() + 1});
  visit_index(lengths.dtype(), [&]<class In>(In) {
    visit_index(offsets.dtype(), [&]<class Out>(Out) {
      offsets.mutable_data<Out>()[0] = 0;
      scan_chunks(context, chunks, starts, lengths.data<In>(), offsets.mutable_data<Out>() + 1);
    });
  });
  check_offsets(context, name, offsets, starts.back());  // The lengths may differ by now.
  return offsets;
}

}  // namespace sparsel::cpu
