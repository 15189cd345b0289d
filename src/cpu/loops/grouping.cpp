#include "cpu/loops/grouping.h"

#include <array>
#include <atomic>
#include <numeric>

#include "cpu/indices.h"
#include "cpu/loops/carrier.h"
#include "cpu/loops/counting_sort.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

using Block = std::array<int32_t, kBlock>;

/// Returns whether all are in [0, bound), by arithmetic that any vector unit has.
template <int Stride, class Id>
bool narrow(const Id* __restrict ids, int64_t count, int64_t bound, int32_t* __restrict out) {
  using Bits = std::make_unsigned_t<Id>;
  const auto last = static_cast<Bits>(bound - 1);
  Bits signs = 0;
  for (int64_t at = 0; at < count; ++at) {
    const auto id = static_cast<Bits>(ids[at * Stride]);
    signs |= id | (last - id);
    out[at] = static_cast<int32_t>(id);
  }
  return static_cast<Id>(signs) >= 0;
}

/// Calls visit(first, count, keys) for each block of [begin, end), while it returns true.
template <class Visit>
void for_each_block(const IdColumn& column, int64_t begin, int64_t end, const Visit& visit) {
  Block keys;  // NOLINT(*-member-init): filled as far as it is read
  for (; begin < end; begin += kBlock) {
    const int64_t count = std::min<int64_t>(kBlock, end - begin);
    column.read(begin, begin + count, keys.data());
    if (!visit(begin, count, keys.data())) return;
  }
}

}  // namespace

void IdColumn::read(int64_t begin, int64_t end, int32_t* out) const {
  if (ids == nullptr) return std::iota(out, out + (end - begin), static_cast<int32_t>(begin));
  visit_index(ids->dtype(), [&]<class Id>(Id) {
    const int64_t stride = column ? 2 : 1;
    const Id* given = ids->data<Id>() + column.value_or(0);
    if constexpr (std::is_same_v<Id, int32_t>) {
      if (!column && kernels().copy_ids(given + begin, end - begin, bound, out)) return;
    }
    if ((column ? narrow<2, Id> : narrow<1, Id>)(given + begin * stride, end - begin, bound, out)) {
      return;
    }
    for (int64_t at = begin; at < end; ++at) {
      const int64_t id = given[at * stride];
      if (id >= bound || (id < 0 && !drops_negative)) fail_id(name, at, id, bound);
      out[at - begin] = static_cast<int32_t>(id < 0 ? bound : id);
    }
  });
}

std::optional<Array> pointers_if_sorted(Context& context, int64_t entries, const IdColumn& keys,
                                        const IdColumn* ids, int32_t* ids_out) {
  // A chunk owns the rows from that of its first entry to before that of the next chunk's.
  const Chunks chunks(context, entries, 2 * kGrain);
  std::vector<int32_t> first_rows(chunks.count() + 1, static_cast<int32_t>(keys.bound));
  first_rows[0] = 0;
  for (int64_t chunk = 1; chunk < chunks.count(); ++chunk) {
    keys.read(chunks.begin(chunk), chunks.begin(chunk) + 1, &first_rows[chunk]);
  }
  if (!std::is_sorted(first_rows.begin(), first_rows.end())) return std::nullopt;

  Array ptr = allocate<int32_t>(context, keys.bound + 1);
  ptr.mutable_data<int32_t>()[0] = 0;
  int32_t* row_ends = ptr.mutable_data<int32_t>() + 1;
  std::atomic<bool> sorted = true;
  parallel_tasks(context, chunks.count(), [&](int64_t chunk, int) {
    if (!sorted) return;
    const int32_t first_row = first_rows[chunk];
    const int32_t end_row = first_rows[chunk + 1];
    std::fill(row_ends + first_row, row_ends + end_row, 0);
    int32_t previous = first_row;
    const auto mark_ends = [&](int64_t first, int64_t count, const int32_t* key) {
      int32_t signs = (key[0] - previous) | (end_row - key[count - 1]);
      for (int64_t at = 1; at < count; ++at) signs |= key[at] - key[at - 1];
      if (signs < 0) return sorted = false;
      previous = key[count - 1];
      if (ids != nullptr) ids->read(first, first + count, ids_out + first);
      const int64_t own = std::lower_bound(key, key + count, end_row) - key;
      for (int64_t at = 0; at < own; ++at) row_ends[key[at]] = static_cast<int32_t>(first + at + 1);
      return true;
    };
    for_each_block(keys, chunks.begin(chunk), chunks.end(chunk), mark_ends);
    auto highest = static_cast<int32_t>(chunks.begin(chunk));
    for (int32_t row = first_row; row < end_row; ++row) {
      row_ends[row] = highest = std::max(highest, row_ends[row]);
    }
  });
  if (!sorted) return std::nullopt;
  return ptr;
}

CsrArrays sort_by_key(Context& context, int64_t entries, const IdColumn& keys, const IdColumn& ids,
                      const std::optional<View>& values) {
  const Carry carry{values};
  const int64_t buckets = keys.bound + (keys.drops_negative ? 1 : 0);
  CsrArrays out{allocate<int64_t>(context, buckets + 1), allocate<int32_t>(context, entries),
                allocate_carried(context, carry, entries)};
  counting_sort<uint32_t>(
      context, entries, buckets, out.rowptr.mutable_data<int64_t>(),
      [&](int64_t begin, int64_t end, uint32_t* counts) {
        for_each_block(keys, begin, end, [counts](int64_t, int64_t count, const int32_t* key) {
          for (int64_t at = 0; at < count; ++at) ++counts[key[at]];
          return true;
        });
      },
      [&](int64_t begin, int64_t end, uint32_t* cursors) {
        visit_carrier(carry, out.carried, [&](auto carrier) {
          for_each_block(keys, begin, end, [&](int64_t first, int64_t count, const int32_t* key) {
            Block id;  // NOLINT(*-member-init): filled as far as it is read
            ids.read(first, first + count, id.data());
            place_entries(key, count, buckets, id.data(), first, count, entries, cursors,
                          out.col.mutable_data<int32_t>(), carrier);
            return true;
          });
        });
      });
  return out;
}

}  // namespace sparsel::cpu
