// Rows come in order, so grouping entries by column takes a single counting sort.
#include <array>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/loops/carrier.h"
#include "cpu/loops/counting_sort.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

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
          std::array<int64_t, kBlock> rows;  // NOLINT(*-member-init): filled as far as it is read
          for (; begin < end; begin += kBlock) {
            const int64_t count = std::min<int64_t>(kBlock, end - begin);
            expand_rows(Indices(matrix.rowptr), begin, begin + count, rows.data());
            place_entries(matrix.col.data<Id>() + begin, end - begin, n, rows.data(), begin, count,
                          matrix.col.size(), cursors, out.col.mutable_data<Index>(), carrier);
          }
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

const Provides<sparsel::transpose, transpose> kTranspose;

}  // namespace sparsel::cpu
