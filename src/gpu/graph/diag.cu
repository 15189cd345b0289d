#include "gpu/backend.h"
#include "gpu/loops/carrier.h"

namespace sparsel::gpu {
namespace {

/// How many of the diagonal's entries stand in the rows before this one.
SPARSEL_DEVICE int64_t passed_before(const Diagonal& diagonal, int64_t row) {
  return clamp(row - diagonal.first_row, 0, diagonal.length);
}

}  // namespace

CsrArrays set_diag(Call& call, const Csr& matrix, const Carry& carry, int64_t n, int64_t k) {
  Context& context = call.context();
  const Pointers pointers(matrix);
  const Diagonal diagonal(pointers.rows, n, k);
  check_pointers(call, "rowptr", pointers);
  const Check check = call.check("col");
  const auto* col = matrix.col.data<int64_t>();
  const Array totals = running_totals(call, pointers.entries, [=] __device__(int64_t entry) {
    return accept_id(check, entry, col[entry], n) && col[entry] - pointers.row_of(entry) != k;
  });
  const int64_t total = call.read_last(totals) + diagonal.length;

  CsrArrays out{allocate<int64_t>(context, pointers.rows + 1), allocate<int64_t>(context, total),
                allocate_carried(context, carry, total)};
  Array splits = allocate<int64_t>(context, pointers.rows);
  const auto* kept_before = totals.data<int64_t>();
  auto* split = splits.mutable_data<int64_t>();  // Each row's first entry after its new one.
  auto* ptr_out = out.rowptr.mutable_data<int64_t>();
  auto* col_out = out.col.mutable_data<int64_t>();
  const Carrier carrier(carry, out.carried);
  for_each(call, pointers.rows + 1, [=] __device__(int64_t row) {
    const int64_t passed = passed_before(diagonal, row);
    ptr_out[row] = kept_before[pointers[row]] + passed;
    if (row == pointers.rows) return;
    split[row] = partition_point(pointers[row], pointers[row + 1],
                                 [&](int64_t entry) { return col[entry] - row < k; });
    if (passed_before(diagonal, row + 1) == passed) return;
    const int64_t slot = kept_before[split[row]] + passed;
    col_out[slot] = row + k;
    carrier.move(slot, pointers.entries + passed);
  });
  for_each(call, pointers.entries, [=] __device__(int64_t entry) {
    if (kept_before[entry + 1] == kept_before[entry]) return;
    const int64_t row = pointers.row_of(entry);
    const int64_t slot = kept_before[entry] + passed_before(diagonal, row + (entry >= split[row]));
    col_out[slot] = col[entry];
    carrier.move(slot, entry);
  });
  return out;
}

Array non_diag_mask(Call& call, const Coo& entries, int64_t m, int64_t n, int64_t k) {
  const Diagonal diagonal(m, n, k);
  const Check row_check = call.check("row");
  const Check col_check = call.check("col");
  const auto* row = entries.row.data<int64_t>();
  const auto* col = entries.col.data<int64_t>();
  Array out = allocate<bool>(call.context(), entries.col.size() + diagonal.length);
  auto* mask = out.mutable_data<bool>();
  runtime::fill_zeros(mask, out.size(), call.stream());
  for_each(call, entries.col.size(), [=] __device__(int64_t at) {
    if (!accept_id(row_check, at, row[at], m) || !accept_id(col_check, at, col[at], n)) return;
    mask[at + passed_before(diagonal, row[at] + (col[at] - row[at] > k))] = true;
  });
  return out;
}

const Provides<sparsel::set_diag, set_diag> kSetDiag;
const Provides<sparsel::non_diag_mask, non_diag_mask> kNonDiagMask;

}  // namespace sparsel::gpu
