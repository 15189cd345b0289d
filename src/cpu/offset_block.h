#pragma once

#include <array>

#include "cpu/indices.h"

namespace sparsel::cpu {

/// A snapshot of up to kBlock segments, for kernels that take less time than one of all would.
template <class T>
class OffsetBlock {
 public:
  /// `offsets` was found to ascend within [0, limit]. Throws if these no longer do.
  OffsetBlock(const T* offsets, int64_t begin, int64_t end, int64_t limit) : begin_(begin) {
    const int64_t count = end - begin;
    std::copy_n(offsets + begin, count + 1, copy_.data());
    const int64_t steps = kernels().or_of_steps({copy_.data(), sizeof(T) == 8}, 0, count);
    if (copy_[0] < 0 || steps < 0 || copy_[count] > limit) fail_changed();
    is_one_hot_ = steps == 1 && copy_[count] - copy_[0] == count;
  }

  T operator[](int64_t segment) const { return copy_[segment - begin_]; }
  bool is_one_hot() const { return is_one_hot_; }

 private:
  int64_t begin_;
  bool is_one_hot_;
  std::array<T, kBlock + 1> copy_;
};

}  // namespace sparsel::cpu
