#include "gpu/backend.h"
#include "gpu/loops/scan.h"
#include "gpu/loops/sorting.h"

namespace sparsel::gpu {
namespace {

enum WatchWord : uint8_t { kHash, kNewHash, kChanges };

/// The finalizer of SplitMix64.
SPARSEL_DEVICE uint64_t hash_of(uint64_t place, uint64_t index) {
  uint64_t bits = (place + 1) * 0x9E3779B97F4A7C15 + index * 0xBB67AE8584CAA73B;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

struct Regrouping {
  SPARSEL_DEVICE bool has_rows() const { return rowptr.raw.data != nullptr; }

  IdList ids;
  Pointers rowptr;
  int64_t* ptr;
  MutableIndices order;
  MutableIndices row;
  int64_t* watch;
};

/// The hashes of all elements are added, so any order gives the same total.
SPARSEL_KERNEL(kBlockThreads)
void hash_indices(Regrouping work) {
  uint64_t total = 0;
  for (int64_t at = thread_index(); at < work.ids.size; at += thread_count()) {
    total += hash_of(at, work.ids.elements[at]);
  }
  const int64_t pointers = work.has_rows() ? work.rowptr.rows + 1 : 0;
  for (int64_t at = thread_index(); at < pointers; at += thread_count()) {
    total += hash_of(work.ids.size + at, work.rowptr.raw[at]);
  }
  across_threads(total, 0, kBlockBits, [](uint64_t& mine, uint64_t other) { mine += other; });
  if (threadIdx.x == 0) device::atomic_add(work.watch + kNewHash, static_cast<int64_t>(total));
}

/// Makes each pointer the end of its segment. Bad ids count as a segment after the last.
SPARSEL_DEVICE void find_ends(const Regrouping& work) {
  const int64_t segments = work.ids.bound + 1;
  for (int64_t at = threadIdx.x; at < segments; at += kBlockThreads) work.ptr[at] = 0;
  device::sync_block();
  for (int64_t at = threadIdx.x; at < work.ids.size; at += kBlockThreads) {
    device::atomic_add(work.ptr + work.ids(at), int64_t{1});
  }
  device::sync_block();
  int64_t carry = 0;
  for (int64_t tile = 0; tile < segments; tile += kScanTile) {
    const int64_t first = tile + int64_t{threadIdx.x} * kScanItems;
    int64_t items[kScanItems];
    SPARSEL_UNROLL
    for (int i = 0; i < kScanItems; ++i) items[i] = first + i < segments ? work.ptr[first + i] : 0;
    carry = scan_tile<Plus<int64_t>>(items, carry);
    SPARSEL_UNROLL
    for (int i = 0; i < kScanItems; ++i) {
      if (first + i < segments) work.ptr[first + i] = items[i];
    }
  }
}

/// Fills each segment from its end, which leaves the pointers at the starts.
SPARSEL_DEVICE void place_entries(const Regrouping& work) {
  __shared__ int64_t tile_ids[kBlockThreads];
  const int me = static_cast<int>(threadIdx.x);
  for (int64_t end = work.ids.size; end > 0; end -= kBlockThreads) {
    const int64_t entry = end - kBlockThreads + me;
    const int64_t id = tile_ids[me] = entry >= 0 ? work.ids(entry) : -1;
    device::sync_block();
    int64_t slot = id >= 0 ? work.ptr[id] : 0;
    bool is_first = id >= 0;
    for (int other = 0; other < kBlockThreads; ++other) {
      if (tile_ids[other] != id) continue;
      slot -= other >= me ? 1 : 0;
      is_first = is_first && other >= me;
    }
    device::sync_block();
    if (is_first) work.ptr[id] = slot;
    if (!is_valid_id(slot, work.ids.size)) continue;
    work.order.set(slot, entry);
    if (work.has_rows()) work.row.set(slot, work.rowptr.row_of(entry));
  }
}

/// A counting sort by a single block. The vendor's sort is far quicker, but only the host can
/// decide to launch it, and this costs next to nothing while the ids stay the same.
SPARSEL_KERNEL(kBlockThreads)
void regroup_if_changed(Regrouping work) {
  const int64_t hash = work.watch[kNewHash] | 1;
  const bool has_changed = work.watch[kHash] != 0 && work.watch[kHash] != hash;
  device::sync_block();
  if (threadIdx.x == 0) {
    work.watch[kHash] = hash;
    work.watch[kNewHash] = 0;
    work.watch[kChanges] = add<int64_t>(work.watch[kChanges], has_changed ? 1 : 0);
  }
  if (!has_changed) return;
  find_ends(work);
  place_entries(work);
}

}  // namespace

GroupedIds group_ids(Call& call, const View& ids, int64_t count) {
  return group_positions(call, {call, "ids", ids, count});
}

void refresh_grouping(Call& call, const View& ids, const std::optional<View>& rowptr,
                      const KeptGrouping& kept) {
  const Regrouping work{.ids = {call, "ids", ids, kept.ptr.size() - 1},
                        .rowptr = rowptr ? Pointers(*rowptr, ids.size()) : Pointers(),
                        .ptr = kept.ptr.mutable_data<int64_t>(),
                        .order = MutableIndices(kept.order),
                        .row = MutableIndices(kept.row),
                        .watch = kept.watch.mutable_data<int64_t>()};
  constexpr int64_t kIndicesOfAThread = 8;
  const int64_t longest = std::max(ids.size(), work.rowptr.rows);
  launch<hash_indices>(call.stream(), grid_for(longest / kIndicesOfAThread), work);
  launch<regroup_if_changed>(call.stream(), grid_for(kBlockThreads), work);
}

const Provides<sparsel::group_ids, group_ids> kGroupIds;
const Provides<sparsel::refresh_grouping, refresh_grouping> kRefreshGrouping;

}  // namespace sparsel::gpu
