// Rows come in order, so grouping entries by column takes a single counting sort.
#include <array>

#include "cpu/indices.h"
#include "cpu/loops/carrier.h"
#include "cpu/loops/counting_sort.h"
#include "cpu/operators.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

/// Up to here the output stays in the cache while it is scattered.
constexpr int64_t kCachedEntries = int64_t{1} << 17;

template <class Cursor, class Id, class Index, class Carrier>
void place_entries(const Csr& matrix, int64_t begin, int64_t end, int64_t n, Cursor* cursors,
                   Index* rows_out, Carrier carrier) {
  constexpr int64_t kAhead = 16;
  const Id* col = matrix.col.data<Id>();
  const int64_t entries = matrix.col.size();
  const int64_t prefetch_end = entries > kCachedEntries ? end - 2 * kAhead : 0;
  std::array<int64_t, kBlock> rows;  // NOLINT(*-member-init): filled as far as it is read
  for (; begin < end; begin += kBlock) {
    const int64_t last = std::min(begin + kBlock, end);
    expand_rows(Indices(matrix.rowptr), begin, last, rows.data());
    for (int64_t entry = begin; entry < last; ++entry) {
      if (entry < prefetch_end) {
        __builtin_prefetch(cursors + confined(col[entry + 2 * kAhead], n), 1);
        const int64_t slot_ahead = cursors[confined(col[entry + kAhead], n)];
        __builtin_prefetch(rows_out + slot_ahead, 1);
        carrier.prefetch(slot_ahead);
      }
      const int64_t slot = confined(cursors[confined(col[entry], n)]++, entries);
      rows_out[slot] = static_cast<Index>(rows[entry - begin]);
      carrier.write(slot, carrier.read(entry));
    }
  }
}

template <class Cursor, class Id, class Index>
void transpose_as(Context& context, const Csr& matrix, const Carry& carry, int64_t n,
                  CsrArrays& out) {
  counting_sort<Cursor>(
      context, matrix.col.size(), n, out.rowptr.mutable_data<int64_t>(),
      [&](int64_t begin, int64_t end, Cursor* counts) {
        const Id* col = matrix.col.data<Id>();
        for (const int64_t bound = n; begin < end; ++begin) {
          const int64_t id = col[begin];
          if (!is_valid_id(id, bound)) fail_id("col", begin, id, bound);
          ++counts[id];
        }
      },
      [&](int64_t begin, int64_t end, Cursor* cursors) {
        visit_carrier<Index>(carry, out.carried, [&](auto carrier) {
          place_entries<Cursor, Id>(matrix, begin, end, n, cursors, out.col.mutable_data<Index>(),
                                    carrier);
        });
      });
}

}  // namespace

CsrArrays transpose(Context& context, const Csr& matrix, const Carry& carry, int64_t n,
                    DType index_dtype) {
  const int64_t entries = matrix.col.size();
  check_pointers(context, "rowptr", matrix.rowptr, entries);
  CsrArrays out{allocate<int64_t>(context, n + 1), context.allocate(index_dtype, {entries}),
                allocate_carried(context, carry, entries, index_dtype)};
  visit_index(matrix.col.dtype(), [&]<class Id>(Id) {
    if (index_dtype == DType::kInt32) {
      transpose_as<uint32_t, Id, int32_t>(context, matrix, carry, n, out);
    } else if (entries <= UINT32_MAX) {
      transpose_as<uint32_t, Id, int64_t>(context, matrix, carry, n, out);
    } else {
      transpose_as<int64_t, Id, int64_t>(context, matrix, carry, n, out);
    }
  });
  return out;
}

}  // namespace sparsel::cpu
