#include <algorithm>
#include <cstring>
#include <numeric>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/loops/carrier.h"
#include "cpu/parallel.h"
#include "ops/shapes.h"

namespace sparsel::cpu {

CsrArrays select_rows(Context& context, const Csr& matrix, const Carry& carry, const View& index) {
  const auto* rowptr = matrix.rowptr.data<int64_t>();
  const int64_t entries = matrix.col.size();
  // Each picked row is replaced by how far its entries move.
  const Array picks = checked_ids(context, "index", index, matrix.rows());
  auto* picked = picks.mutable_data<int64_t>();

  // Only the picked rows are checked, so that a small batch of a large graph stays cheap.
  Array pointers = allocate<int64_t>(context, index.size() + 1);
  auto* ptr = pointers.mutable_data<int64_t>();
  int64_t total = ptr[0] = 0;
  bool valid = rowptr[0] == 0 && rowptr[matrix.rows()] == entries;
  for (int64_t at = 0, size = index.size(); at < size && valid; ++at) {
    const int64_t first = rowptr[picked[at]];
    const int64_t last = rowptr[picked[at] + 1];
    valid = 0 <= first && first <= last && last <= entries;
    if (!valid) break;
    picked[at] = first - total;
    require(!__builtin_add_overflow(total, last - first, &total), "index picks too many entries");
    ptr[at + 1] = total;
  }
  if (!valid) {
    check_pointers(context, "rowptr", matrix.rowptr, entries);
    fail_changed();
  }

  CsrArrays out{std::move(pointers), allocate<int64_t>(context, total),
                allocate_carried(context, carry, total)};
  const auto* col = matrix.col.data<int64_t>();
  auto* col_out = out.col.mutable_data<int64_t>();
  parallel_ranges(context, total, kGrain, [&](int64_t begin, int64_t end) {
    visit_carrier(carry, out.carried, [&](auto carrier) {
      for_each_run(Indices(out.rowptr), begin, end, [=](int64_t row, int64_t first, int64_t last) {
        const int64_t shift = picked[row];
        for (int64_t slot = first; slot < last; ++slot) {
          col_out[slot] = col[slot + shift];
          carrier.write(slot, carrier.read(slot + shift));
        }
      });
    });
  });
  return out;
}

CooArrays filter_entries(Context& context, const Coo& entries, const Carry& carry,
                         const View& mask) {
  const auto* keep = mask.data<uint8_t>();  // As bytes: a view of other data can hold any value.
  const Compaction kept(context, mask.size(), [&](int64_t begin, int64_t end) {
    return std::count_if(keep + begin, keep + end, [](uint8_t byte) { return byte != 0; });
  });
  CooArrays out{allocate<int64_t>(context, kept.total()), allocate<int64_t>(context, kept.total()),
                allocate_carried(context, carry, kept.total())};
  const auto* row = entries.row.data<int64_t>();
  const auto* col = entries.col.data<int64_t>();
  auto* row_out = out.row.mutable_data<int64_t>();
  auto* col_out = out.col.mutable_data<int64_t>();
  const int64_t size = mask.size();
  kept.write([&](int64_t first_entry, int64_t first_slot, int64_t end_slot) {
    visit_carrier(carry, out.carried, [=](auto carrier) {
      // Every entry is written, and a dropped one overwritten: a branch would be a coin toss.
      // Only eight dropped entries in a row are skipped.
      for (int64_t entry = first_entry, slot = first_slot; slot < end_slot;) {
        if (entry >= size) fail_changed();
        uint64_t eight = 1;
        if (entry + 8 <= size) std::memcpy(&eight, keep + entry, sizeof eight);
        const int64_t stop = std::min(entry + 8, size);
        for (entry = eight == 0 ? stop : entry; entry < stop && slot < end_slot; ++entry) {
          row_out[slot] = row[entry];
          col_out[slot] = col[entry];
          carrier.write(slot, carrier.read(entry));
          slot += keep[entry] != 0 ? 1 : 0;
        }
      }
    });
  });
  return out;
}

SelectedEdges select_edges(Context& context, const View& edges, const std::optional<View>& mask,
                           int64_t loops, bool positions) {
  const int64_t size = edges.shape()[1];
  const auto* source = edges.data<int64_t>();
  const int64_t* target = source + size;
  const uint8_t* keep = mask ? mask->data<uint8_t>() : nullptr;
  // Arithmetic that any vector unit has: only a difference of 0 and its negative both lack a sign.
  const auto is_kept = [=](int64_t at) -> int64_t {
    const uint64_t differs = keep != nullptr ? keep[at] : source[at] ^ target[at];
    return static_cast<int64_t>((differs | -differs) >> 63);
  };
  const auto count = [=](int64_t begin, int64_t end) {
    int64_t total = 0;
    for (int64_t at = begin; at < end; ++at) total += is_kept(at);
    return total;
  };
  const Chunks chunks = Chunks::brief(context, size, kGrain, 32);
  std::vector<int64_t> slots(chunks.count() + 1);
  parallel_tasks(context, chunks.count(), [&](int64_t chunk, int) {
    slots[chunk + 1] = count(chunks.begin(chunk), chunks.end(chunk));
  });
  std::partial_sum(slots.begin(), slots.end(), slots.begin());

  const int64_t kept = slots.back();
  SelectedEdges out{context.allocate(DType::kInt64, {2, kept + loops}),
                    allocate<int64_t>(context, positions ? kept : 0)};
  auto* source_out = out.edges.mutable_data<int64_t>();
  int64_t* target_out = source_out + kept + loops;
  auto* position_out = out.positions.mutable_data<int64_t>();
  parallel_tasks(context, chunks.count(), [=, &chunks, &slots](int64_t chunk, int) {
    int64_t at = chunks.begin(chunk);
    int64_t slot = slots[chunk];
    const int64_t end = chunks.end(chunk);
    const int64_t end_slot = slots[chunk + 1];
    if (end_slot - slot == end - at) {
      std::copy(source + at, source + end, source_out + slot);
      std::copy(target + at, target + end, target_out + slot);
      if (positions) std::iota(position_out + slot, position_out + end_slot, at);
      return;
    }
    for (; slot < end_slot; slot += is_kept(at++)) {
      source_out[slot] = source[confined(at, end)];
      target_out[slot] = target[at];
      if (positions) position_out[slot] = at;
    }
  });
  std::iota(source_out + kept, target_out, 0);
  std::copy_n(source_out + kept, loops, target_out + kept);
  return out;
}

const Provides<sparsel::select_edges, select_edges> kSelectEdges;
const Provides<sparsel::select_rows, select_rows> kSelectRows;
const Provides<sparsel::filter_entries, filter_entries> kFilterEntries;

}  // namespace sparsel::cpu
