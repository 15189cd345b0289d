// Reading, writing and checking ids and row pointers. Nothing here trusts their content.
#pragma once

#include <optional>

#include "gpu/bits.h"
#include "gpu/threads.h"

namespace sparsel::gpu {

/// Puts a fault into the device's record, unless an earlier one is there.
SPARSEL_DEVICE void report(const Check& check, const Fault& fault) {
  const int64_t serial = check.serial % (int64_t{1} << Check::kSerialBits);
  const int64_t position = fault.kind == Fault::kBadEnds ? 0 : fault.at;
  const int64_t priority = INT64_MAX - (serial << Check::kPositionBits | position);
  if (device::atomic_max(&check.record->priority, priority) >= priority) return;
  // The lock is taken and given back in one turn of the loop, so that lanes in step cannot hang.
  for (bool done = false; !done && device::atomic_max(&check.record->priority, 0) == priority;) {
    if (device::atomic_exchange(&check.record->lock, 1) != 0) continue;
    device::fence_system();
    if (device::atomic_max(&check.record->priority, 0) == priority) {
      *check.report = {fault, check.operator_name, check.argument, check.serial};
    }
    device::fence_system();
    device::atomic_exchange(&check.record->lock, 0);
    done = true;
  }
}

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
  explicit MutableIndices(Array& array)
      : data(array.mutable_data()), wide(array.dtype() == DType::kInt64) {}

  SPARSEL_DEVICE void set(int64_t at, int64_t index) const {
    if (wide) {
      static_cast<int64_t*>(data)[at] = index;
    } else {
      static_cast<int32_t*>(data)[at] = static_cast<int32_t>(index);
    }
  }

  void* data;
  bool wide;
};

/// Row pointers. Bad ones give meaningless answers, but never a place outside the matrix.
struct Pointers {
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

  Indices raw;
  int64_t rows;
  int64_t entries;
};

// These queue a check. The names must be string literals.
void check_ids(Call& call, const char* name, const View& ids, int64_t bound);
void check_pointers(Call& call, const char* name, const Pointers& pointers);

/// The row of each entry.
Array expand_rows(Call& call, const Pointers& pointers, DType dtype = DType::kInt64);

/// For each of 0 to size, how many of the ascending ids are smaller.
Array find_starts(Call& call, const View& ids, int64_t size);

}  // namespace sparsel::gpu
