// Rows come in order, so a stable sort by column is all it takes.
#include "gpu/backend.h"
#include "gpu/loops/carrier.h"
#include "gpu/loops/sorting.h"

namespace sparsel::gpu {

CsrArrays transpose(Call& call, const Csr& matrix, const Carry& carry, int64_t n,
                    DType index_dtype) {
  const Pointers pointers(matrix);
  check_pointers(call, "rowptr", pointers);
  const Check check = call.check("col");
  const Indices col(matrix.col);
  // A bad id goes after the last column, where no pointer leads.
  const Sorted sorted = sort_by(
      call, pointers.entries, bits_below(n + 1),
      [=] __device__(int64_t at) { return accept_id(check, at, col[at], n) ? col[at] : n; });
  const Array expanded = expand_rows(call, pointers, index_dtype);

  CsrArrays out{find_starts(call, sorted.keys, n),
                call.context().allocate(index_dtype, {pointers.entries}),
                allocate_carried(call.context(), carry, pointers.entries, index_dtype)};
  const Indices order(sorted.order);
  const Indices row(expanded);
  const MutableIndices row_out(out.col);
  const Carrier carrier(carry, out.carried);
  for_each(call, pointers.entries, [=] __device__(int64_t slot) {
    const int64_t entry = order[slot];
    row_out.set(slot, row[entry]);
    carrier.move(slot, entry);
  });
  return out;
}

const Provides<sparsel::transpose, transpose> kTranspose;

}  // namespace sparsel::gpu
