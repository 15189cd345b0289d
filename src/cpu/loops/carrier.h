// A Carry as a type, so that a loop which moves entries is compiled for just what it carries.
#pragma once

#include <cstdint>

#include "ops/visit.h"
#include "sparsel/sparse.h"

namespace sparsel::cpu {

struct CarryNothing {
  uint32_t read(int64_t /*position*/) const { return 0; }
  void write(int64_t /*slot*/, uint64_t /*item*/) const {}
  void prefetch(int64_t /*slot*/) const {}
};

template <class Item>
struct CarryInto {
  void write(int64_t slot, uint64_t item) const { out[slot] = static_cast<Item>(item); }
  void prefetch(int64_t slot) const { __builtin_prefetch(out + slot, 1); }

  Item* out;
};

template <class Item>
struct CarryPositions : CarryInto<Item> {
  Item read(int64_t position) const { return static_cast<Item>(position); }
};

template <class Item>
struct CarryValues : CarryInto<Item> {
  Item read(int64_t position) const { return values[position]; }

  const Item* values;
};

/// Calls visitor(carrier) with the carrier that fills `carried`, which allocate_carried made.
template <class Position = int64_t, class Visitor>
void visit_carrier(const Carry& carry, Array& carried, const Visitor& visitor) {
  if (carry.value) {
    visit_bits(carried.dtype(), [&]<class Item>(Item) {
      visitor(CarryValues<Item>{{carried.mutable_data<Item>()}, carry.value->data<Item>()});
    });
  } else if (carry.positions) {
    visitor(CarryPositions<Position>{{carried.mutable_data<Position>()}});
  } else {
    visitor(CarryNothing{});
  }
}

}  // namespace sparsel::cpu
