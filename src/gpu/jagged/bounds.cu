#include "ops/jagged/bounds.h"

#include "gpu/backend.h"
#include "gpu/indices.h"

namespace sparsel::gpu {
namespace {

/// What one repair has found. Its faults go to a record of their own, since nobody throws them.
struct Tally {
  FaultRecord record;
  FaultReport first;
  int64_t count;
  int64_t bad_bags;
  bool repairs;
};

struct Inspection {
  /// With a tally, faults of the offsets and the ids go there.
  Inspection(Call& call, const View& rows_per_table, const MutableView& given_indices,
             const MutableView& given_offsets, const std::optional<View>& b_offsets, Tally* counts)
      : rows(rows_per_table),
        tables(rows_per_table.size()),
        ids(given_indices),
        offsets(given_offsets, INT64_MAX),
        id_count(given_indices.size()),
        first_bags(b_offsets ? Pointers(*b_offsets, offsets.rows) : Pointers()),
        batch(offsets.rows / std::max<int64_t>(tables, 1)),
        repaired_ids(given_indices),
        repaired_offsets(given_offsets),
        tally(counts),
        rows_check(call.check("rows_per_table")),
        bags_check(call.check("B_offsets")),
        offset_check(repairable(call.check("offsets"))),
        end_check(repairable(call.check("offsets ends at {}, but there are {} indices"))),
        id_check(repairable(call.check("indices"))) {}

  Check repairable(Check check) const {
    if (tally == nullptr) return check;
    return {&tally->record, &tally->first, check.operator_name, check.argument, check.serial};
  }

  SPARSEL_DEVICE void check_metadata(int64_t at) const {
    if (at < tables && rows[at] < 0) report(rows_check, {Fault::kNegative, at, rows[at], 0});
    if (at <= tables && first_bags.raw.data != nullptr) first_bags.verify(bags_check, at);
    if (at > offsets.rows) return;
    offsets.verify_offset(offset_check, at);
    const int64_t offset = offsets.raw[at];
    if (at == offsets.rows) {
      if (offset != id_count) refuse(end_check, 0, offset, id_count);
    } else if (tally != nullptr &&
               (offset < (at == 0 ? 0 : offsets.raw[at - 1]) || offset > id_count)) {
      device::atomic_add(&tally->bad_bags, int64_t{1});
    }
  }

  /// One thread's work. Each repair depends on the one before, and bad bags are rare.
  template <class T>
  SPARSEL_DEVICE void repair_bags() const {
    tally->repairs = !has_pending_fault(rows_check);
    if (!tally->repairs || tally->record.priority == 0) return;
    const int64_t sound = tally->bad_bags == 0 ? offsets.rows : 0;
    tally->count = repair_offsets(static_cast<T*>(repaired_offsets.data) + sound,
                                  offsets.rows - sound, static_cast<T>(id_count));
  }

  SPARSEL_DEVICE void check_id(int64_t at) const {
    const int64_t id = ids[at];
    const int64_t table = partition_point(0, tables - 1, [&](int64_t before) {
      const bool is_variable = first_bags.raw.data != nullptr;
      return offsets.raw[is_variable ? first_bags[before + 1] : (before + 1) * batch] <= at;
    });
    if (id == -1 || is_valid_id(id, rows[table]) || at < offsets.raw[0]) return;
    report(id_check, {Fault::kBadId, at, id, rows[table]});
    if (tally == nullptr || !tally->repairs) return;
    repaired_ids.set(at, 0);
    device::atomic_add(&tally->count, int64_t{1});
  }

  Indices rows;
  int64_t tables;
  Indices ids;
  Pointers offsets;
  int64_t id_count;
  Pointers first_bags;
  int64_t batch;
  MutableIndices repaired_ids;
  MutableIndices repaired_offsets;
  Tally* tally;
  Check rows_check;
  Check bags_check;
  Check offset_check;
  Check end_check;
  Check id_check;
};

void run(Call& call, const Inspection& inspection) {
  if (inspection.tally != nullptr)
    runtime::fill_zeros(inspection.tally, sizeof(Tally), call.stream());
  for_each(call, std::max(inspection.tables, inspection.offsets.rows) + 1,
           [=] __device__(int64_t at) { inspection.check_metadata(at); });
  for_each(call, inspection.tally != nullptr ? 1 : 0, [=] __device__(int64_t) {
    inspection.offsets.raw.wide ? inspection.repair_bags<int64_t>()
                                : inspection.repair_bags<int32_t>();
  });
  for_each(call, inspection.tables > 0 ? inspection.id_count : 0,
           [=] __device__(int64_t at) { inspection.check_id(at); });
}

}  // namespace

BoundsFaults bounds_check_indices(Call& call, const View& rows_per_table,
                                  const MutableView& indices, const MutableView& offsets,
                                  bool repair, const std::optional<View>& b_offsets) {
  if (!repair) {
    run(call, {call, rows_per_table, indices, offsets, b_offsets, nullptr});
    return {};
  }
  Scratch<Tally> tally(call.context(), 1);
  run(call, {call, rows_per_table, indices, offsets, b_offsets, tally.data()});
  Tally found{};
  call.read(&found, tally.data(), sizeof found);
  return {found.count, found.count > 0 ? describe(found.first) : ""};
}

BoundsFaults repair_bounds(Call& call, const View& rows_per_table, const MutableView& indices,
                           const MutableView& offsets, const std::optional<View>& b_offsets,
                           const std::optional<MutableView>& count) {
  Scratch<Tally> scratch(call.context(), 1);
  Tally* tally = scratch.data();
  run(call, {call, rows_per_table, indices, offsets, b_offsets, tally});
  if (!count) return {};
  auto* counts = count->mutable_data<int64_t>();
  RepairNotice* notice = call.notice();
  for_each(call, count->size(), [=] __device__(int64_t at) {
    if (!tally->repairs) return;
    counts[at] = at == 0 ? tally->count : 0;
    if (at > 0 || tally->count == 0 || notice->count != 0) return;
    notice->first = tally->first;
    device::fence_system();
    notice->count = tally->count;
  });
  call.finish();  // If that waits, the notice is this call's.
  return call.take_notice();
}

const Provides<sparsel::bounds_check_indices, bounds_check_indices> kBoundsCheckIndices;
const Provides<sparsel::repair_bounds, repair_bounds> kRepairBounds;

}  // namespace sparsel::gpu
