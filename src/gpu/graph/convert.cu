#include "gpu/backend.h"
#include "gpu/indices.h"

namespace sparsel::gpu {
namespace {

enum Finding : uint8_t { kMinRow, kMaxRow, kMinCol, kMaxCol, kOrder, kFindings };

struct Minimum {
  SPARSEL_DEVICE int64_t operator()(int64_t a, int64_t b) const { return a < b ? a : b; }
};

struct Maximum {
  SPARSEL_DEVICE int64_t operator()(int64_t a, int64_t b) const { return a > b ? a : b; }
};

struct IdRange {
  SPARSEL_DEVICE void include(int64_t id) {
    low = Minimum{}(low, id);
    high = Maximum{}(high, id);
  }

  SPARSEL_DEVICE void publish(int64_t* ends, int lanes) {
    low = across_lanes(low, lanes, Minimum{});
    high = across_lanes(high, lanes, Maximum{});
    if (threadIdx.x % lanes != 0) return;
    device::atomic_min(ends, low);
    device::atomic_max(ends + 1, high);
  }

  int64_t low = INT64_MAX;
  int64_t high = INT64_MIN;
};

SPARSEL_KERNEL(kBlockThreads)
void inspect(const int64_t* row, const int64_t* col, int64_t size, int lanes, int64_t* findings) {
  IdRange rows;
  IdRange cols;
  Order order = Order::kStrictlySorted;
  for (int64_t at = thread_index(); at < size; at += thread_count()) {
    cols.include(col[at]);
    if (row == nullptr) continue;
    rows.include(row[at]);
    if (at == 0 || row[at] > row[at - 1]) continue;
    if (row[at] < row[at - 1] || col[at] < col[at - 1]) order = Order::kUnsorted;
    if (col[at] == col[at - 1] && order != Order::kUnsorted) order = Order::kSorted;
  }
  cols.publish(findings + kMinCol, lanes);
  if (row == nullptr) return;
  rows.publish(findings + kMinRow, lanes);
  const int64_t lowest = across_lanes(static_cast<int64_t>(order), lanes, Minimum{});
  if (threadIdx.x % lanes == 0) device::atomic_min(findings + kOrder, lowest);
}

}  // namespace

Array ind2ptr(Call& call, const View& ind, int64_t size) {
  const Check id_check = call.check("ind");
  const Check order_check = call.check("ind");
  const auto* ids = ind.data<int64_t>();
  for_each(call, ind.size(), [=] __device__(int64_t at) {
    if (accept_id(id_check, at, ids[at], size) && at > 0 && ids[at] < ids[at - 1]) {
      report(order_check, {Fault::kDecrease, at, ids[at], ids[at - 1]});
    }
  });
  return find_starts(call, ind, size);
}

Array ptr2ind(Call& call, const View& ptr, int64_t entries) {
  const Pointers pointers(ptr, entries);
  check_pointers(call, "ptr", pointers);
  return expand_rows(call, pointers);
}

Array survey(Call& call, const std::optional<View>& row, const View& col) {
  Array out = allocate<int64_t>(call.context(), kFindings);
  auto* findings = out.mutable_data<int64_t>();
  const int64_t size = col.size();
  const auto* rows = row && size > 0 ? row->data<int64_t>() : nullptr;
  const auto* cols = col.data<int64_t>();
  const Order best_order = row ? Order::kStrictlySorted : Order::kUnsorted;
  for_each(call, 1, [=] __device__(int64_t) {
    findings[kMinRow] = rows != nullptr ? rows[0] : 0;
    findings[kMaxRow] = rows != nullptr ? rows[0] : -1;
    findings[kMinCol] = size > 0 ? cols[0] : 0;
    findings[kMaxCol] = size > 0 ? cols[0] : -1;
    findings[kOrder] = static_cast<int64_t>(best_order);
  });
  constexpr int64_t kMostThreads = 1 << 17;  // Each warp ends with atomics on the same five words.
  launch<inspect>(call.stream(), grid_for(std::min(size, kMostThreads)), rows, cols, size,
                  warp_lanes(), findings);
  return out;
}

const Provides<sparsel::ind2ptr, ind2ptr> kInd2ptr;
const Provides<sparsel::ptr2ind, ptr2ind> kPtr2ind;
const Provides<sparsel::survey, survey> kSurvey;

}  // namespace sparsel::gpu
