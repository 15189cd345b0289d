#include "gpu/backend.h"
#include "gpu/graph/coalesce.h"
#include "gpu/loops/carrier.h"
#include "gpu/loops/sorting.h"

namespace sparsel::gpu {

CooArrays sort_coo(Call& call, const Coo& entries, const Carry& carry, int64_t m, int64_t n) {
  Context& context = call.context();
  const int64_t size = entries.col.size();
  CooArrays out{allocate<int64_t>(context, size), allocate<int64_t>(context, size),
                allocate_carried(context, carry, size)};
  const auto* row = entries.row.data<int64_t>();
  const auto* col = entries.col.data<int64_t>();
  auto* row_out = out.row.mutable_data<int64_t>();
  auto* col_out = out.col.mutable_data<int64_t>();
  const Carrier carrier(carry, out.carried);
  const Check row_check = call.check("row");
  const Check col_check = call.check("col");
  const int row_bits = bits_below(m);
  const int col_bits = bits_below(n);

  // A key holds the column, and as many of the row's low bits as fit. A second sort does the rest.
  const int low_bits = std::min(row_bits, 63 - col_bits);
  const Sorted first = sort_by(call, size, low_bits + col_bits, [=] __device__(int64_t at) {
    const bool valid = accept_id(row_check, at, row[at], m) && accept_id(col_check, at, col[at], n);
    return valid ? (row[at] & INT64_MAX >> (63 - low_bits)) << col_bits | col[at] : 0;
  });
  const Indices keys(first.keys);
  const Indices order(first.order);
  if (low_bits == row_bits) {
    for_each(call, size, [=] __device__(int64_t at) {
      row_out[at] = keys[at] >> col_bits;
      col_out[at] = keys[at] & INT64_MAX >> (63 - col_bits);
      carrier.move(at, order[at]);
    });
    return out;
  }

  const Sorted second = sort_by(call, size, row_bits - low_bits, [=] __device__(int64_t at) {
    return clamp(row[order[at]], 0, m - 1) >> low_bits;
  });
  const Indices reorder(second.order);
  for_each(call, size, [=] __device__(int64_t at) {
    const int64_t position = order[reorder[at]];
    row_out[at] = row[position];
    col_out[at] = col[position];
    carrier.move(at, position);
  });
  return out;
}

Groups group_coo(Call& call, const Coo& entries, const Carry& carry, int64_t m, int64_t n) {
  Context& context = call.context();
  const int64_t size = entries.col.size();
  CooArrays sorted = sort_coo(call, entries, carry, m, n);
  const auto* row = sorted.row.data<int64_t>();
  const auto* col = sorted.col.data<int64_t>();
  const Array totals = running_totals(call, size, [=] __device__(int64_t at) {
    return at == 0 || row[at] != row[at - 1] || col[at] != col[at - 1];
  });
  const int64_t groups = call.read_last(totals);

  Groups out{allocate<int64_t>(context, groups), allocate<int64_t>(context, groups),
             allocate<int64_t>(context, groups + 1), std::move(sorted.carried)};
  const auto* groups_before = totals.data<int64_t>();
  auto* row_out = out.row.mutable_data<int64_t>();
  auto* col_out = out.col.mutable_data<int64_t>();
  auto* ptr = out.ptr.mutable_data<int64_t>();
  for_each(call, size + 1, [=] __device__(int64_t at) {
    const int64_t group = groups_before[at];
    if (at < size && groups_before[at + 1] == group) return;
    ptr[group] = at;
    if (at == size) return;
    row_out[group] = row[at];
    col_out[group] = col[at];
  });
  return out;
}

const Provides<sparsel::sort_coo, sort_coo> kSortCoo;
const Provides<sparsel::group_coo, group_coo> kGroupCoo;

}  // namespace sparsel::gpu
