// The pass that all grouping is made of: a stable, threaded counting sort.
#pragma once

#include <algorithm>
#include <utility>

#include "cpu/parallel.h"
#include "ops/shapes.h"

namespace sparsel::cpu {

/// Sorts `size` items into `buckets`, and writes buckets + 1 pointers to `ptr`.
///
/// count(begin, end, counts) adds one to the bucket of each item. place(begin, end, cursors) then
/// puts each item at cursors[its bucket]++. Cursor is any integer type that can hold `size`.
template <class Cursor>
void counting_sort(Context& context, int64_t size, int64_t buckets, int64_t* ptr,
                   FunctionRef<void(int64_t, int64_t, Cursor*)> count,
                   FunctionRef<void(int64_t, int64_t, Cursor*)> place) {
  // Each chunk has counters of its own, so it must have enough items to be worth them.
  const Chunks chunks(context, size, std::max(kGrain, buckets / 2), 1);
  const int64_t stride = ceil_div(buckets, 16) * 16;  // No two chunks share a cache line.
  Scratch<Cursor> scratch(context, chunks.count() * stride);
  Cursor* cursors = scratch.data();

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
  parallel_tasks(context, chunks.count(), [&](int64_t chunk, int) {
    place(chunks.begin(chunk), chunks.end(chunk), cursors + chunk * stride);
  });
}

}  // namespace sparsel::cpu
