#include "ops/jagged/bounds.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/parallel.h"
#include "ops/errors.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

void require_sound_offsets(Context& context, const View& offsets, int64_t ids) {
  const int64_t last = check_offsets(context, "offsets", offsets, kNoLimit);
  require(last == ids, "offsets ends at ", last, ", but there are ", ids, " indices");
}

/// Finds, and may repair, bad ids on many threads.
class IdCheck {
 public:
  IdCheck(const MutableView& indices, bool repair, BoundsFaults& faults)
      : indices_(&indices), repair_(repair), faults_(&faults) {}

  void check(int64_t begin, int64_t end, int64_t rows) {
    for (; begin < end; begin += kBlock) {
      const int64_t stop = std::min<int64_t>(begin + kBlock, end);
      if (kernels().ids_are_valid(Indices(*indices_).raw(), begin, stop, rows)) continue;
      visit_index(indices_->dtype(), [&]<class T>(T) { inspect<T>(begin, stop, rows); });
    }
  }

 private:
  template <class T>
  void inspect(int64_t begin, int64_t end, int64_t rows) {
    T* ids = indices_->mutable_data<T>();
    const auto is_bad = [rows](T id) {  // One comparison that lets -1 pass too.
      return static_cast<uint64_t>(id) + 1 > static_cast<uint64_t>(rows);
    };
    const int64_t first = std::find_if(ids + begin, ids + end, is_bad) - ids;
    if (first == end) return;
    if (!repair_) fail_id("indices", first, ids[first], rows);
    const std::lock_guard lock(mutex_);
    if (faults_->count == 0 || first < first_) {
      first_ = first;
      faults_->first = describe_id("indices", first, ids[first], rows);
    }
    faults_->count += std::count_if(ids + first, ids + end, is_bad);
    std::replace_if(ids + first, ids + end, is_bad, 0);
  }

  const MutableView* indices_;
  bool repair_;
  BoundsFaults* faults_;
  int64_t first_ = 0;  // Stays 0 after a fault in the offsets, which is then the first.
  std::mutex mutex_;
};

}  // namespace

BoundsFaults bounds_check_indices(Context& context, const View& rows_per_table,
                                  const MutableView& indices, const MutableView& offsets,
                                  bool repair, const std::optional<View>& b_offsets) {
  const int64_t tables = rows_per_table.size();
  const int64_t bags = offsets.size() - 1;
  // Copies, as the arguments may share memory with what is repaired.
  const std::vector<int64_t> rows = checked_sizes("rows_per_table", rows_per_table);
  std::vector<int64_t> firsts(tables + 1);
  if (b_offsets) {
    firsts = to_vector(*b_offsets);
    check_pointers(context, "B_offsets", firsts, bags);
  } else {
    for (int64_t table = 1; table <= tables; ++table) firsts[table] = bags / tables * table;
  }

  BoundsFaults faults;
  try {
    require_sound_offsets(context, offsets, indices.size());
  } catch (const std::invalid_argument& fault) {
    if (!repair) throw;
    faults.first = fault.what();
    faults.count = visit_index(offsets.dtype(), [&]<class T>(T) {
      return repair_offsets(offsets.mutable_data<T>(), bags, static_cast<T>(indices.size()));
    });
  }

  for (int64_t& first : firsts) first = Indices(offsets)[first];
  if (firsts[0] < 0 || firsts[tables] != indices.size() || !std::ranges::is_sorted(firsts)) {
    fail_changed();
  }
  IdCheck ids(indices, repair, faults);
  parallel_ranges(context, indices.size() - firsts[0], 4 * kGrain, [&](int64_t begin, int64_t end) {
    for_each_run(
        Indices(firsts), firsts[0] + begin, firsts[0] + end,
        [&](int64_t table, int64_t first, int64_t last) { ids.check(first, last, rows[table]); });
  });
  return faults;
}

BoundsFaults repair_bounds(Context& context, const View& rows_per_table, const MutableView& indices,
                           const MutableView& offsets, const std::optional<View>& b_offsets,
                           const std::optional<MutableView>& count) {
  BoundsFaults faults =
      cpu::bounds_check_indices(context, rows_per_table, indices, offsets, true, b_offsets);
  for (int64_t at = 0; count && at < count->size(); ++at) {
    count->mutable_data<int64_t>()[at] = at == 0 ? faults.count : 0;
  }
  return faults;
}

const Provides<sparsel::bounds_check_indices, bounds_check_indices> kBoundsCheckIndices;
const Provides<sparsel::repair_bounds, repair_bounds> kRepairBounds;

}  // namespace sparsel::cpu
