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

SelectedEdges select_edges(Call& call, const View& edges, const std::optional<View>& mask,
                           int64_t loops, bool positions) {
  const int64_t size = edges.shape()[1];
  const auto* ids = edges.data<int64_t>();
  const uint8_t* keep = mask ? mask->data<uint8_t>() : nullptr;
  const Array totals = running_totals(call, size, [=] __device__(int64_t at) {
    return keep != nullptr ? keep[at] != 0 : ids[at] != ids[size + at];
  });
  const int64_t kept = call.read_last(totals);

  SelectedEdges out{call.context().allocate(DType::kInt64, {2, kept + loops}),
                    allocate<int64_t>(call.context(), positions ? kept : 0)};
  const auto* kept_before = totals.data<int64_t>();
  auto* ids_out = out.edges.mutable_data<int64_t>();
  auto* position_out = out.positions.mutable_data<int64_t>();
  for_each(call, size + loops, [=] __device__(int64_t at) {
    const bool is_loop = at >= size;
    const int64_t slot = is_loop ? kept + at - size : kept_before[at];
    if (!is_loop && kept_before[at + 1] == slot) return;
    ids_out[slot] = is_loop ? at - size : ids[at];
    ids_out[kept + loops + slot] = is_loop ? at - size : ids[size + at];
    if (positions && !is_loop) position_out[slot] = at;
  });
  return out;
}

const Provides<sparsel::select_edges, select_edges> kSelectEdges;
const Provides<sparsel::select_rows, select_rows> kSelectRows;
const Provides<sparsel::filter_entries, filter_entries> kFilterEntries;

}  // namespace sparsel::gpu
