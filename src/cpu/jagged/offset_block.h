#pragma once

#include <array>
#include <stdexcept>

#include "cpu/indices.h"

namespace sparsel::cpu {

/// A snapshot of up to kBlock segments, for kernels that take less time than one of all would.
template <class T>
class OffsetBlock {
 public:
  /// Throws unless these offsets ascend within [0, limit].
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

/// check_offsets for a `body` that reads them all through OffsetBlocks. Those spare a pass, but
/// cannot say what is wrong.
template <class Body>
void with_checked_offsets(Context& context, std::string_view name, const View& offsets,
                          int64_t limit, const Body& body) {
  if (offsets.size() == 1) check_offsets(context, name, offsets, limit);
  try {
    body();
  } catch (const std::invalid_argument&) {
    check_offsets(context, name, offsets, limit);
    throw;
  }
}

}  // namespace sparsel::cpu
