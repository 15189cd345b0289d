// The segmented copy: fills a stretch of output from front to back, one run at a time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cpu/simd/vector.h"
#include "sparsel/array.h"

namespace sparsel::cpu {

/// The bytes of an array.
struct Bytes {
  explicit Bytes(const View& view)
      : data(view.data<char>()), size(view.size() * size_of(view.dtype())) {}

  const char* data;
  int64_t size;
};

/// How many of `segments`, which together move `bytes`, are worth a task.
inline int64_t segments_per_task(int64_t segments, double bytes) {
  constexpr double kTaskBytes = 1 << 17;
  constexpr double kBytesLikeASegment = 32;
  const double each = bytes / static_cast<double>(std::max<int64_t>(segments, 1));
  return 1 + static_cast<int64_t>(kTaskBytes / (each + kBytesLikeASegment));
}

/// Most runs are short, and a loop that stopped at the end of each would mispredict. So whole
/// strides are written, and the next run overwrites the excess. Nothing is written past `end`.
///
/// Positions count bytes. Keep a writer in a local variable, so that it stays in registers.
class SegmentWriter {
 public:
  /// The number of `runs` to come only chooses the stride.
  SegmentWriter(const MutableView& out, int64_t begin, int64_t end, int64_t runs = 1)
      : out_(out.mutable_data<char>()),
        at_(begin),
        end_(end),
        tiny_(end - begin <= runs * 12 ? kVector : -1) {}

  void copy(Bytes source, int64_t from, int64_t bytes) {
    char* to = out_ + at_;
    const char* data = source.data + from;
    const bool has_room = at_ + bytes + kStride <= end_ && from + bytes + kStride <= source.size;
    if (has_room && bytes <= tiny_) {
      std::memcpy(to, data, kVector);
    } else if (has_room && bytes <= kShort) {
      int64_t done = 0;
      do {
        std::memcpy(to + done, data + done, kStride);
        done += kStride;
      } while (done < bytes);
    } else if (bytes > 0) {
      std::memcpy(to, data, bytes);
    }
    at_ += bytes;
  }

  /// Fills up to `position` with the element that `pattern` repeats.
  void pad_to(int64_t position, uint64_t pattern) {
    if (position == at_) return;
    const auto vector = common::broadcast<2>(pattern);
    if (pattern == 0 && position - at_ > kShort) {
      std::memset(out_ + at_, 0, position - at_);
    } else {
      for (; at_ < position && at_ + kStride <= end_; at_ += kStride) {
        SPARSEL_UNROLL
        for (int part = 0; part < kStride; part += kVector)
          common::store_raw(out_ + at_ + part, vector);
      }
      for (; at_ < position; at_ += 8) {
        std::memcpy(out_ + at_, &pattern, std::min<int64_t>(8, position - at_));
      }
    }
    at_ = position;
  }

  /// Writes first, first + 1 and so on, `count` of them. T is unsigned.
  template <class T>
  void count_up(T first, int64_t count) {
    constexpr int kLanes = kVector / sizeof(T);
    const int64_t position = at_ + count * int64_t{sizeof(T)};
    auto numbers = common::lane_numbers<T, kLanes>() + first;
    if (position + kStride <= end_ && position - at_ <= tiny_) {
      common::store_raw(out_ + at_, numbers);
    } else if (position + kStride <= end_) {
      do {
        SPARSEL_UNROLL
        for (int part = 0; part < kStride; part += kVector) {
          common::store_raw(out_ + at_ + part, numbers);
          numbers += kLanes;
        }
        at_ += kStride;
      } while (at_ < position);
    } else {
      for (; at_ < position; at_ += sizeof(T)) common::store_raw(out_ + at_, first++);
    }
    at_ = position;
  }

 private:
  static constexpr int kVector = 16;
  static constexpr int kStride = 64;
  static constexpr int kShort = 512;  // Longer runs are worth a call of the C library.

  char* out_;
  int64_t at_;
  int64_t end_;
  int64_t tiny_;  // Where most runs are single elements, those up to this size take one vector.
};

}  // namespace sparsel::cpu
