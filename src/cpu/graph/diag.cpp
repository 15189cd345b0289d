#include <algorithm>
#include <numeric>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/loops/carrier.h"
#include "cpu/parallel.h"
#include "ops/shapes.h"

namespace sparsel::cpu {

CsrArrays set_diag(Context& context, const Csr& given, const Carry& carry, int64_t n, int64_t k) {
  const Array steady_rowptr = snapshot(context, given.rowptr);
  const Csr matrix{steady_rowptr, given.col};
  const int64_t entries = matrix.col.size();
  check_pointers(context, "rowptr", matrix.rowptr, entries);
  check_ids(context, "col", matrix.col, n);
  const Diagonal diagonal(matrix.rows(), n, k);
  const auto* rowptr = matrix.rowptr.data<int64_t>();
  const auto* col = matrix.col.data<int64_t>();

  const auto for_row_ranges = [&](const auto& visit_rows) {
    const auto row_from = [&](int64_t step) {
      return partition_point(matrix.rows(), [&](int64_t row) { return rowptr[row] + row < step; });
    };
    parallel_ranges(context, entries + matrix.rows(), kGrain, [&](int64_t begin, int64_t end) {
      visit_rows(row_from(begin), row_from(end));
    });
  };
  // -1 where the diagonal misses the row, which no column equals.
  const auto diagonal_col = [=](int64_t row) {
    return is_valid_id(row - diagonal.first_row, diagonal.length) ? row + k : -1;
  };

  Array pointers = allocate<int64_t>(context, matrix.rows() + 1);
  auto* ptr = pointers.mutable_data<int64_t>();
  ptr[0] = 0;
  for_row_ranges([=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t target = diagonal_col(row);
      const int64_t replaced = std::count(col + rowptr[row], col + rowptr[row + 1], target);
      ptr[row + 1] = rowptr[row + 1] - rowptr[row] - replaced + (target >= 0 ? 1 : 0);
    }
  });
  std::partial_sum(ptr, ptr + matrix.rows() + 1, ptr);

  const int64_t total = ptr[matrix.rows()];
  CsrArrays out{std::move(pointers), allocate<int64_t>(context, total),
                allocate_carried(context, carry, total)};
  auto* col_out = out.col.mutable_data<int64_t>();
  for_row_ranges([&](int64_t begin, int64_t end) {
    visit_carrier(carry, out.carried, [=](auto carrier) {
      int64_t slot = ptr[begin];
      const int64_t end_slot = ptr[end];
      const auto emit = [&](int64_t column, int64_t position) {
        if (slot == end_slot) fail_changed();
        col_out[slot] = column;
        carrier.write(slot++, carrier.read(position));
      };
      for (int64_t row = begin; row < end; ++row) {
        const int64_t target = diagonal_col(row);
        const int64_t last = rowptr[row + 1];
        int64_t entry = rowptr[row];
        for (; entry < last && col[entry] < target; ++entry) emit(col[entry], entry);
        if (target >= 0) emit(target, entries + row - diagonal.first_row);
        for (; entry < last; ++entry) {
          if (col[entry] != target) emit(col[entry], entry);
        }
      }
      if (slot != end_slot) fail_changed();
    });
  });
  return out;
}

Array non_diag_mask(Context& context, const Coo& entries, int64_t m, int64_t n, int64_t k) {
  check_ids(context, "row", entries.row, m);
  check_ids(context, "col", entries.col, n);
  const Diagonal diagonal(m, n, k);
  const auto* row = entries.row.data<int64_t>();
  const auto* col = entries.col.data<int64_t>();
  Array out = allocate<bool>(context, entries.col.size() + diagonal.length);
  auto* mask = out.mutable_data<bool>();
  std::fill_n(mask, out.size(), false);
  parallel_ranges(context, entries.col.size(), 2 * kGrain, [=](int64_t begin, int64_t end) {
    for (int64_t entry = begin; entry < end; ++entry) {
      const int64_t at = confined(row[entry], m);
      const int64_t passed = at - diagonal.first_row + (confined(col[entry], n) - at > k ? 1 : 0);
      mask[entry + std::clamp<int64_t>(passed, 0, diagonal.length)] = true;
    }
  });
  return out;
}

const Provides<sparsel::set_diag, set_diag> kSetDiag;
const Provides<sparsel::non_diag_mask, non_diag_mask> kNonDiagMask;

}  // namespace sparsel::cpu
