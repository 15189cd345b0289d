// The first half of group and apply: a stable sort of positions by a computed key.
#pragma once

#include "gpu/indices.h"
#include "sparsel/grouping.h"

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

/// Ids that should be in [0, bound). Id e is at element first + e * stride.
struct IdList {
  IdList(Call& call, const char* name, const View& ids, int64_t its_bound)
      : elements(ids), size(ids.size()), bound(its_bound), check(call.check(name)) {}

  /// One of the two columns of a list of pairs.
  IdList column(int which) const {
    IdList list = *this;
    list.size /= 2;
    list.first = which;
    list.stride = 2;
    return list;
  }

  /// The id, or `bound` if it is dropped or bad. Reports a bad one.
  SPARSEL_DEVICE int64_t operator()(int64_t at) const {
    const int64_t id = elements[first + at * stride];
    return (drops_negative && id < 0) || !accept_id(check, at, id, bound) ? bound : id;
  }

  Indices elements;
  int64_t size;
  int64_t bound;
  Check check;
  bool drops_negative = false;
  int first = 0;
  int stride = 1;
};

inline Sorted sort_ids(Call& call, const IdList& ids) {
  return sort_by(call, ids.size, bits_below(ids.bound + 1), ids);
}

inline GroupedIds group_positions(Call& call, const IdList& ids) {
  Sorted sorted = sort_ids(call, ids);
  return {find_starts(call, sorted.keys, ids.bound), std::move(sorted.order)};
}

/// The end of the run of equal keys that holds `at`. Most are near.
SPARSEL_DEVICE int64_t end_of_run(const Indices& keys, int64_t size, int64_t at) {
  const int64_t key = keys[at];
  int64_t reach = 1;
  while (at + reach < size && keys[at + reach] == key) reach *= 2;
  return partition_point(at + reach / 2 + 1, std::min(at + reach, size),
                         [&](int64_t other) { return keys[other] == key; });
}

}  // namespace sparsel::gpu
