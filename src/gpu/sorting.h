// The first half of group and apply: a stable sort of positions by a computed key.
#pragma once

#include "gpu/indices.h"

namespace sparsel::gpu {

/// keys[i] came from position order[i]. Both are int32 if that holds them, and otherwise int64.
struct Sorted {
  Array keys;
  Array order;
};

template <class Key>
SPARSEL_KERNEL(kBlockThreads, 4)
void write_keys(int64_t size, Key key, MutableIndices keys, MutableIndices order) {
  const int64_t at = thread_index();
  if (at >= size) return;
  keys.set(at, key(at));
  order.set(at, at);
}

/// Sorts 0 to size - 1 by key(position), which is in [0, 2^bits) for at most 63 bits.
template <class Key>
Sorted sort_by(Call& call, int64_t size, int bits, const Key& key) {
  const DType dtype = bits < 32 && size <= INT32_MAX ? DType::kInt32 : DType::kInt64;
  Sorted sorted{call.context().allocate(dtype, {size}), call.context().allocate(dtype, {size})};
  launch<write_keys<Key>>(call.stream(), grid_for(size), size, key, MutableIndices(sorted.keys),
                          MutableIndices(sorted.order));
  runtime::sort_pairs(call.context(), sorted.keys, sorted.order, bits);
  return sorted;
}

}  // namespace sparsel::gpu
