// The pass that all grouping is made of: a stable, threaded counting sort.
#pragma once

#include <algorithm>
#include <utility>

#include "cpu/indices.h"
#include "cpu/parallel.h"
#include "ops/shapes.h"

namespace sparsel::cpu {

/// Sorts `size` items into `buckets`, and writes buckets + 1 pointers to `ptr`.
///
/// count(begin, end, counts) adds one to the bucket of each item. place(begin, end, cursors) then
/// puts each item at cursors[its bucket]++. Cursor is any integer type that can hold `size`.
///
/// As an item's bucket may have changed by then, `place` must confine its slot to the output. If
/// this returns, every slot was written once.
template <class Cursor>
void counting_sort(Context& context, int64_t size, int64_t buckets, int64_t* ptr,
                   FunctionRef<void(int64_t, int64_t, Cursor*)> count,
                   FunctionRef<void(int64_t, int64_t, Cursor*)> place) {
  // Each chunk has counters of its own, so it must have enough items to be worth them.
  const Chunks chunks(context, size, std::max(kGrain, buckets / 2), 1);
  const int64_t stride = ceil_div(buckets, 16) * 16;  // No two chunks share a cache line.
  const int64_t last_chunk = chunks.count() - 1;
  Scratch<Cursor> scratch(context, (chunks.count() + last_chunk) * stride);
  Cursor* cursors = scratch.data();
  Cursor* ends = cursors + chunks.count() * stride;  // Those of the last chunk are in `ptr`.

  parallel_tasks(context, chunks.count(), [&](int64_t chunk, int) {
    std::fill_n(cursors + chunk * stride, buckets, 0);
    count(chunks.begin(chunk), chunks.end(chunk), cursors + chunk * stride);
  });
  Cursor total = 0;
  for (int64_t bucket = 0, end = chunks.count() * stride; bucket < buckets; ++bucket) {
    ptr[bucket] = total;
    for (int64_t at = bucket; at < end; at += stride) total += std::exchange(cursors[at], total);
  }
  ptr[buckets] = total;
  std::copy_n(cursors + stride, last_chunk * stride, ends);
  parallel_tasks(context, chunks.count(), [&](int64_t chunk, int) {
    Cursor* own = cursors + chunk * stride;
    place(chunks.begin(chunk), chunks.end(chunk), own);
    const auto differences = [=](const auto* expected) {
      Cursor bits = 0;
      for (int64_t at = 0; at < buckets; ++at) bits |= own[at] ^ static_cast<Cursor>(expected[at]);
      return bits;
    };
    if ((chunk < last_chunk ? differences(ends + chunk * stride) : differences(ptr + 1)) != 0) {
      fail_changed();
    }
  });
}

/// What `place` does for `count` entries from `first` on, of `entries` in all: each one's id, and
/// what it carries, go to the next slot of its key. `readable` keys can be read from `keys` on.
template <class Key, class Id, class Cursor, class Index, class Carrier>
void place_entries(const Key* keys, int64_t readable, int64_t buckets, const Id* ids, int64_t first,
                   int64_t count, int64_t entries, Cursor* cursors, Index* ids_out,
                   Carrier carrier) {
  constexpr int64_t kAhead = 16;
  constexpr int64_t kCachedEntries = int64_t{1} << 17;  // Up to here the output stays in the cache.
  const int64_t prefetch_end = entries > kCachedEntries ? readable - 2 * kAhead : 0;
  for (int64_t at = 0; at < count; ++at) {
    if (at < prefetch_end) {
      __builtin_prefetch(cursors + confined(keys[at + 2 * kAhead], buckets), 1);
      const int64_t slot_ahead = cursors[confined(keys[at + kAhead], buckets)];
      __builtin_prefetch(ids_out + slot_ahead, 1);
      carrier.prefetch(slot_ahead);
    }
    const int64_t slot = confined(cursors[confined(keys[at], buckets)]++, entries);
    ids_out[slot] = static_cast<Index>(ids[at]);
    carrier.write(slot, carrier.read(first + at));
  }
}

}  // namespace sparsel::cpu
