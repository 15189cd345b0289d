// Numbers the ids in one pass through a table of labels. The order of first appearance is serial by
// nature. Unlike a sampler's NodeTable, this takes negative ids and leaves them where they are.
#include <algorithm>
#include <bit>

#include "cpu/backend.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

// Clearing this many slots takes about as long as hashing adds to one lookup.
constexpr uint64_t kDirectSlotsPerId = 16;
constexpr int64_t kAhead = 16;

/// A slot holds its id's position plus one, or 0. Returns the number of distinct ids.
template <class Id, class Position, class Home, class Find>
int64_t label(const Id* ids, int64_t size, int32_t* slots, Id* values, Position* positions,
              Home home, Find find) {
  int32_t count = 0;
  for (int64_t at = 0; at < size; ++at) {
    __builtin_prefetch(slots + home(ids[std::min(at + kAhead, size - 1)]));
    // Whether an id is new is a coin toss, so both cases take the same steps.
    const Id id = ids[at];
    int32_t& slot = slots[find(id)];
    const int32_t is_new = slot == 0 ? 1 : 0;
    values[count] = id;
    count += is_new;
    slot += count & -is_new;
    positions[at] = slot - 1;
  }
  return count;
}

template <class Id, class Position>
int64_t label_all(Context& context, const Id* ids, int64_t size, Id* values, Position* positions) {
  Id lowest = ids[0];
  Id highest = ids[0];
  for (int64_t at = 0; at < size; ++at) {
    lowest = std::min(lowest, ids[at]);
    highest = std::max(highest, ids[at]);
  }
  const auto offset = [lowest](Id id) { return static_cast<uint64_t>(id) - lowest; };
  const bool is_direct = offset(highest) / kDirectSlotsPerId < static_cast<uint64_t>(size);
  const uint64_t span = is_direct ? offset(highest) + 1 : std::bit_ceil<uint64_t>(3 * size);
  Scratch<int32_t> table(context, span);
  int32_t* slots = table.data();
  std::fill_n(slots, span, 0);
  if (is_direct) {
    const auto slot = [=](Id id) { return std::min(offset(id), span - 1); };  // It may differ now.
    return label(ids, size, slots, values, positions, slot, slot);
  }

  // Mixed twice, so that no stride of ids crowds a few slots.
  const auto home = [shift = 64 - std::countr_zero(span)](Id id) {
    const uint64_t mixed = static_cast<uint64_t>(id) * 0x9E3779B97F4A7C15;
    return (mixed ^ (mixed >> 32)) * 0xD6E8FEB86659FD93 >> shift;
  };
  return label(ids, size, slots, values, positions, home, [=](Id id) {
    uint64_t slot = home(id);
    while (slots[slot] != 0 && values[slots[slot] - 1] != id) slot = (slot + 1) & (span - 1);
    return slot;
  });
}

}  // namespace

Uniques unique(Context& context, const View& ids, DType position_dtype) {
  Uniques out{context.allocate(ids.dtype(), ids.shape()),
              context.allocate(position_dtype, ids.shape())};
  if (ids.size() == 0) return out;
  visit_index(ids.dtype(), [&]<class Id>(Id) {
    const int64_t count = visit_index(position_dtype, [&]<class Position>(Position) {
      return label_all(context, ids.data<Id>(), ids.size(), out.values.mutable_data<Id>(),
                       out.positions.mutable_data<Position>());
    });
    if (count == ids.size()) return;
    Array values = allocate<Id>(context, count);
    std::copy_n(out.values.data<Id>(), count, values.mutable_data<Id>());
    out.values = std::move(values);
  });
  return out;
}

const Provides<sparsel::unique, unique> kUnique;

}  // namespace sparsel::cpu
