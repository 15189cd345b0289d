#pragma once

#include "gpu/indices.h"

namespace sparsel::gpu {

/// Moves what a Carry asks for into `carried`, which allocate_carried made.
class Carrier {
 public:
  Carrier(const Carry& carry, Array& carried)
      : values_(carry.value ? carry.value->data() : nullptr),
        out_(carried),
        value_bytes_(carry.value ? size_of(carried.dtype()) : 0),
        positions_(!carry.value && carry.positions) {}

  SPARSEL_DEVICE void move(int64_t slot, int64_t position) const {
    if (positions_) out_.set(slot, position);
    if (value_bytes_ == 1) copy<uint8_t>(slot, position);
    if (value_bytes_ == 2) copy<uint16_t>(slot, position);
    if (value_bytes_ == 4) copy<uint32_t>(slot, position);
    if (value_bytes_ == 8) copy<uint64_t>(slot, position);
  }

 private:
  template <class Bits>
  SPARSEL_DEVICE void copy(int64_t slot, int64_t position) const {
    static_cast<Bits*>(out_.data)[slot] = static_cast<const Bits*>(values_)[position];
  }

  const void* values_;
  MutableIndices out_;
  int value_bytes_;
  bool positions_;
};

}  // namespace sparsel::gpu
