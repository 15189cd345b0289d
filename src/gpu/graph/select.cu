#include "gpu/backend.h"
#include "gpu/loops/carrier.h"

namespace sparsel::gpu {

CsrArrays select_rows(Call& call, const Csr& matrix, const Carry& carry, const View& index) {
  const Pointers pointers(matrix);
  const Check check = call.check("index");
  const auto* picked = index.data<int64_t>();
  Array totals = running_totals(call, index.size(), [=] __device__(int64_t at) {
    return accept_id(check, at, picked[at], pointers.rows) ? pointers.length(picked[at]) : 0;
  });
  check_pointers(call, "rowptr", pointers);
  const int64_t total = call.read_last(totals);

  CsrArrays out{std::move(totals), allocate<int64_t>(call.context(), total),
                allocate_carried(call.context(), carry, total)};
  const Pointers selected(out.rowptr, total);
  const auto* col = matrix.col.data<int64_t>();
  auto* col_out = out.col.mutable_data<int64_t>();
  const Carrier carrier(carry, out.carried);
  for_each(call, total, [=] __device__(int64_t slot) {
    const int64_t row = selected.row_of(slot);
    const int64_t entry = pointers[picked[row]] + slot - selected[row];
    col_out[slot] = col[entry];
    carrier.move(slot, entry);
  });
  return out;
}

CooArrays filter_entries(Call& call, const Coo& entries, const Carry& carry, const View& mask) {
  const auto* keep = mask.data<uint8_t>();  // As bytes: a view of other data can hold any value.
  const Array totals =
      running_totals(call, mask.size(), [=] __device__(int64_t at) { return keep[at] != 0; });
  const int64_t total = call.read_last(totals);

  CooArrays out{allocate<int64_t>(call.context(), total), allocate<int64_t>(call.context(), total),
                allocate_carried(call.context(), carry, total)};
  const auto* kept_before = totals.data<int64_t>();
  const auto* row = entries.row.data<int64_t>();
  const auto* col = entries.col.data<int64_t>();
  auto* row_out = out.row.mutable_data<int64_t>();
  auto* col_out = out.col.mutable_data<int64_t>();
  const Carrier carrier(carry, out.carried);
  for_each(call, mask.size(), [=] __device__(int64_t entry) {
    const int64_t slot = kept_before[entry];
    if (kept_before[entry + 1] == slot) return;
    row_out[slot] = row[entry];
    col_out[slot] = col[entry];
    carrier.move(slot, entry);
  });
  return out;
}

const Provides<sparsel::select_rows, select_rows> kSelectRows;
const Provides<sparsel::filter_entries, filter_entries> kFilterEntries;

}  // namespace sparsel::gpu
