#include <algorithm>
#include <atomic>
#include <vector>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/parallel.h"
#include "cpu/simd_kernels.h"
#include "ops/errors.h"
#include "ops/shapes.h"

namespace sparsel::cpu {
namespace {

[[noreturn]] void explain_bad_ind(Context& context, const View& ind, int64_t size) {
  check_ids(context, "ind", ind, size);
  const auto* ids = ind.data<int64_t>();
  const int64_t at = std::is_sorted_until(ids, ids + ind.size()) - ids;
  if (at == ind.size()) fail_changed();
  fail_decrease("ind", at, ids[at], ids[at - 1]);
}

}  // namespace

Array ind2ptr(Context& context, const View& ind, int64_t size) {
  const auto* ids = ind.data<int64_t>();
  const int64_t entries = ind.size();
  const Chunks chunks(context, entries, 4 * kGrain);

  // A chunk owns the rows from that of its first entry to before that of the next chunk's.
  std::vector<int64_t> first_rows(chunks.count() + 1, size);
  first_rows[0] = 0;
  for (int64_t chunk = 1; chunk < chunks.count(); ++chunk)
    first_rows[chunk] = ids[chunks.begin(chunk)];
  if (!std::is_sorted(first_rows.begin(), first_rows.end())) explain_bad_ind(context, ind, size);

  Array out = allocate<int64_t>(context, size + 1);
  out.mutable_data<int64_t>()[0] = 0;
  int64_t* row_ends = out.mutable_data<int64_t>() + 1;
  std::atomic<bool> valid = true;
  parallel_tasks(context, chunks.count(), [&](int64_t chunk, int) {
    const int64_t first_row = first_rows[chunk];
    const int64_t end_row = first_rows[chunk + 1];
    const int64_t begin = chunks.begin(chunk);
    int64_t end = chunks.end(chunk);
    if (chunk + 1 < chunks.count()) {
      // The entries of the next chunk's first row are only checked here.
      const int64_t shared = begin + partition_point(end - begin, [&](int64_t at) {
                               return ids[begin + at] < end_row;
                             });
      if (kernels().or_of_steps({ids, true}, shared, end) != 0) valid = false;
      end = shared;
    }
    std::fill(row_ends + first_row, row_ends + end_row, 0);
    if (!kernels().mark_run_ends(ids, begin, end, end_row - 1, row_ends)) valid = false;
    int64_t previous = begin;
    for (int64_t row = first_row; row < end_row; ++row) {
      row_ends[row] = previous = std::max(previous, row_ends[row]);
    }
  });
  if (!valid) explain_bad_ind(context, ind, size);
  return out;
}

Array ptr2ind(Context& context, const View& ptr, int64_t entries) {
  check_pointers(context, "ptr", ptr, entries);
  Array out = allocate<int64_t>(context, entries);
  parallel_ranges(context, entries, 2 * kGrain, [&](int64_t begin, int64_t end) {
    expand_rows(Indices(ptr), begin, end, out.mutable_data<int64_t>() + begin);
  });
  return out;
}

const Provides<sparsel::ind2ptr, ind2ptr> kInd2ptr;
const Provides<sparsel::ptr2ind, ptr2ind> kPtr2ind;

}  // namespace sparsel::cpu
