// Reading, writing and checking ids and row pointers. Nothing here trusts their content.
#pragma once

#include <optional>

#include "gpu/bits.h"
#include "gpu/threads.h"

namespace sparsel::gpu {

/// Puts a fault into the device's record, unless an earlier one is there. By value, or clang
/// keeps a kernel's checks on the stack.
SPARSEL_DEVICE void report(Check check, Fault fault) {
  const int64_t serial = check.serial % (int64_t{1} << Check::kSerialBits);
  const int64_t position = fault.kind == Fault::kBadEnds ? 0 : fault.at;
  const int64_t priority = INT64_MAX - (serial << Check::kPositionBits | position);
  if (device::atomic_max(&check.record->priority, priority) >= priority) return;
  // The lock is taken and given back in one turn of the loop, so that lanes in step cannot hang.
  for (bool done = false; !done && device::atomic_max(&check.record->priority, 0) == priority;) {
    if (device::atomic_exchange(&check.record->lock, 1) != 0) continue;
    device::fence_system();
    if (device::atomic_max(&check.record->priority, 0) == priority) {
      // Member by member, or clang builds the whole report on the stack first.
      FaultReport& out = *check.report;
      out.fault.kind = fault.kind;
      out.fault.at = fault.at;
      out.fault.found = fault.found;
      out.fault.bound = fault.bound;
      SPARSEL_UNROLL
      for (int i = 0; i < Fault::kNumbers; ++i) out.fault.numbers[i] = fault.numbers[i];
      out.operator_name = check.operator_name;
      out.argument = check.argument;
      out.serial = check.serial;
    }
    device::fence_system();
    device::atomic_exchange(&check.record->lock, 0);
    done = true;
  }
}

/// Reports the sentence that `check` was made with. Of many, the lowest position is told.
template <Fault::Kind Kind = Fault::kWorded, class... Numbers>
SPARSEL_DEVICE void refuse(const Check& check, int64_t position, Numbers... numbers) {
  report(check, {Kind, position, 0, 0, {static_cast<int64_t>(numbers)...}});
}

/// Whether an earlier kernel has left a fault that the host has not thrown yet.
SPARSEL_DEVICE bool has_pending_fault(const Check& check) { return check.record->priority != 0; }

SPARSEL_DEVICE bool is_valid_id(int64_t id, int64_t bound) {
  return static_cast<uint64_t>(id) < static_cast<uint64_t>(bound);
}

/// Whether the id at this position is in [0, bound). Reports it if not.
SPARSEL_DEVICE bool accept_id(const Check& check, int64_t at, int64_t id, int64_t bound) {
  if (!is_valid_id(id, bound)) report(check, {Fault::kBadId, at, id, bound});
  return is_valid_id(id, bound);
}

SPARSEL_DEVICE int64_t clamp(int64_t value, int64_t low, int64_t high) {
  return value < low ? low : (value > high ? high : value);
}

/// The first i in [begin, end) for which is_before(i) is false, or `end`.
template <class Predicate>
SPARSEL_DEVICE int64_t partition_point(int64_t begin, int64_t end, const Predicate& is_before) {
  while (begin < end) {
    const int64_t middle = begin + (end - begin) / 2;
    if (is_before(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

/// int32 or int64 indices, or none.
struct Indices {
  explicit Indices(const std::optional<View>& view)
      : data(view ? view->data() : nullptr), wide(view && view->dtype() == DType::kInt64) {}

  SPARSEL_DEVICE int64_t operator[](int64_t at) const {
    return wide ? static_cast<const int64_t*>(data)[at] : static_cast<const int32_t*>(data)[at];
  }

  const void* data;
  bool wide;
};

struct MutableIndices {
  explicit MutableIndices(const MutableView& array)
      : data(array.mutable_data()), wide(array.dtype() == DType::kInt64) {}

  /// Null without an array.
  template <class Given>
  explicit MutableIndices(const std::optional<Given>& array)
      : MutableIndices(array ? MutableView(*array) : MutableView(nullptr, DType::kInt64, {0})) {}

  SPARSEL_DEVICE void set(int64_t at, int64_t index) const {
    if (wide) {
      static_cast<int64_t*>(data)[at] = index;
    } else {
      static_cast<int32_t*>(data)[at] = static_cast<int32_t>(index);
    }
  }

  /// Atomically.
  SPARSEL_DEVICE void increment(int64_t at) const {
    if (wide) {
      device::atomic_add(static_cast<int64_t*>(data) + at, int64_t{1});
    } else {
      device::atomic_add(static_cast<int*>(data) + at, 1);
    }
  }

  void* data;
  bool wide;
};

/// Row pointers. Bad ones give meaningless answers, but never a place outside the matrix.
struct Pointers {
  /// None: `raw.data` is null.
  Pointers() : raw(std::nullopt), rows(0), entries(0) {}
  Pointers(const View& ptr, int64_t entry_count)
      : raw(ptr), rows(ptr.size() - 1), entries(entry_count) {}
  explicit Pointers(const Csr& matrix) : Pointers(matrix.rowptr, matrix.col.size()) {}

  SPARSEL_DEVICE int64_t operator[](int64_t row) const { return clamp(raw[row], 0, entries); }
  SPARSEL_DEVICE int64_t length(int64_t row) const { return (*this)[row + 1] - (*this)[row]; }

  /// In [0, rows), or 0 if there are no rows.
  SPARSEL_DEVICE int64_t row_of(int64_t entry) const {
    return partition_point(0, rows - 1, [&](int64_t row) { return raw[row + 1] <= entry; });
  }

  /// Checks pointer `at` of the rows + 1.
  SPARSEL_DEVICE void verify(const Check& check, int64_t at) const {
    const Fault fault = at == 0 ? Fault{Fault::kBadEnds, raw[0], raw[rows], entries}
                                : Fault{Fault::kDecrease, at, raw[at], raw[at - 1]};
    if (at == 0 ? fault.at != 0 || fault.found != entries : fault.found < fault.bound) {
      report(check, fault);
    }
  }

  /// Likewise for offsets, which may start after 0 and end before `entries`.
  SPARSEL_DEVICE void verify_offset(const Check& check, int64_t at) const {
    const int64_t least = at == 0 ? 0 : raw[at - 1];
    const bool falls = raw[at] < least;
    if (!falls && (at < rows || raw[at] <= entries)) return;
    const Fault::Kind fall = at == 0 ? Fault::kNegative : Fault::kDecrease;
    report(check, {falls ? fall : Fault::kPastEnd, at, raw[at], falls ? least : entries});
  }

  Indices raw;
  int64_t rows;
  int64_t entries;
};

// These queue a check. The names must be string literals.
void check_ids(Call& call, const char* name, const View& ids, int64_t bound);
void check_pointers(Call& call, const char* name, const Pointers& pointers);
void check_offsets(Call& call, const char* name, const Pointers& offsets);

/// Finds an entry's row among the few that meet its tile of entries.
struct RowFinder {
  static constexpr int kTileBits = 7;

  /// For an entry in [0, pointers.entries).
  SPARSEL_DEVICE int64_t row_of(int64_t entry) const {
    if (first_rows == nullptr) return pointers.row_of(entry);
    const int64_t* ends = first_rows + (entry >> kTileBits);
    return partition_point(ends[0], ends[1],
                           [&](int64_t row) { return pointers.raw[row + 1] <= entry; });
  }

  Pointers pointers;
  const int64_t* first_rows = nullptr;  // Of each tile. Without them, all rows are searched.
};

/// Owns what a RowFinder reads.
class RowMap {
 public:
  RowMap(Call& call, const Pointers& pointers);

  RowFinder finder() const {
    return {pointers_, first_rows_ ? first_rows_->data<int64_t>() : nullptr};
  }

 private:
  Pointers pointers_;
  std::optional<Array> first_rows_;
};

/// The row of each entry.
Array expand_rows(Call& call, const Pointers& pointers, DType dtype = DType::kInt64);

/// For each of 0 to size, how many of the ascending ids are smaller.
Array find_starts(Call& call, const View& ids, int64_t size);

}  // namespace sparsel::gpu
