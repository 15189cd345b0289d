// Packs (row, col) into the narrowest key that holds both, and hands the records to the sort.
#include <optional>

#include "cpu/backend.h"
#include "cpu/graph/survey.h"
#include "cpu/indices.h"
#include "cpu/loops/carrier.h"
#include "cpu/loops/group_apply.h"

namespace sparsel::cpu {
namespace {

struct KeyLayout {
  template <class Key>
  Key pack(int64_t row, int64_t col) const {
    return static_cast<Key>(row) << col_bits | static_cast<Key>(col);
  }

  template <class Key>
  int64_t row_of(Key key) const {
    return static_cast<int64_t>(key >> col_bits);
  }

  template <class Key>
  int64_t col_of(Key key) const {
    return static_cast<int64_t>(key & ((Key{1} << col_bits) - 1));
  }

  int col_bits;
};

/// Sorts the entries, and calls finish(sorted records, layout).
template <class Finish>
void with_sorted(Context& context, const Coo& entries, const Carry& carry, Array& carried,
                 int64_t m, int64_t n, const Finish& finish) {
  const Survey found = survey_entries(context, &entries.row, entries.col);
  if (found.rows.min < 0 || found.rows.max >= m) check_ids(context, "row", entries.row, m);
  if (found.cols.min < 0 || found.cols.max >= n) check_ids(context, "col", entries.col, n);

  // The ids that occur decide the key, not the sizes. A row has a bit even if it is always 0.
  const KeyLayout layout{bit_width(std::max<int64_t>(found.cols.max, 0))};
  const int key_bits = layout.col_bits + bit_width(std::max<int64_t>(found.rows.max, 1));
  const int64_t size = entries.col.size();
  const auto* row = entries.row.data<int64_t>();
  const auto* col = entries.col.data<int64_t>();

  const auto sort_as = [&]<class R>(R) {
    const auto fill = [&](int64_t begin, int64_t end, R* out) {
      visit_carrier(carry, carried, [=](auto carrier) {
        for (int64_t at = begin; at < end; ++at) {
          out[at - begin] = {layout.pack<typename R::Key>(row[at], col[at]),
                             static_cast<typename R::Item>(carrier.read(at))};
        }
      });
    };
    finish(SortedRecords<R>(context, size, found.order == Order::kUnsorted ? key_bits : 0, fill),
           layout);
  };
  const bool small_items = carry.value ? size_of(carried.dtype()) <= 4 : size <= UINT32_MAX;
  if (key_bits > 64) {
    sort_as(Record<__uint128_t, uint64_t>{});
  } else if (!small_items) {
    sort_as(Record<uint64_t, uint64_t>{});
  } else if (key_bits > 32) {
    sort_as(Record<uint64_t, uint32_t>{});
  } else {
    sort_as(Record<uint32_t, uint32_t>{});
  }
}

template <class R>
void unload_items(const R* records, const Carry& carry, Array& carried, int64_t begin,
                  int64_t end) {
  visit_carrier(carry, carried, [=](auto carrier) {
    for (int64_t at = begin; at < end; ++at) carrier.write(at, records[at].item);
  });
}

}  // namespace

CooArrays sort_coo(Context& context, const Coo& entries, const Carry& carry, int64_t m, int64_t n) {
  const int64_t size = entries.col.size();
  CooArrays out{allocate<int64_t>(context, size), allocate<int64_t>(context, size),
                allocate_carried(context, carry, size)};
  auto* row = out.row.mutable_data<int64_t>();
  auto* col = out.col.mutable_data<int64_t>();
  with_sorted(context, entries, carry, out.carried, m, n,
              [&](const auto& sorted, KeyLayout layout) {
                parallel_ranges(context, size, kGrain, [&](int64_t begin, int64_t end) {
                  const auto* records = sorted.data();
                  for (; begin < end; begin += kBlock) {
                    const int64_t last = std::min(begin + kBlock, end);
                    for (int64_t at = begin; at < last; ++at) {
                      row[at] = layout.row_of(records[at].key);
                      col[at] = layout.col_of(records[at].key);
                    }
                    unload_items(records, carry, out.carried, begin, last);
                  }
                });
              });
  return out;
}

Groups group_coo(Context& context, const Coo& entries, const Carry& carry, int64_t m, int64_t n) {
  const int64_t size = entries.col.size();
  Array carried = allocate_carried(context, carry, size);
  std::optional<Array> rows;
  std::optional<Array> cols;
  std::optional<Array> pointers;
  with_sorted(context, entries, carry, carried, m, n, [&](const auto& sorted, KeyLayout layout) {
    const auto* records = sorted.data();
    sorted.for_each_group([&](int64_t groups) {
      auto* row = rows.emplace(allocate<int64_t>(context, groups)).mutable_data<int64_t>();
      auto* col = cols.emplace(allocate<int64_t>(context, groups)).mutable_data<int64_t>();
      auto* ptr = pointers.emplace(allocate<int64_t>(context, groups + 1)).mutable_data<int64_t>();
      ptr[groups] = size;
      return [=](int64_t group, int64_t first) {
        row[group] = layout.row_of(records[first].key);
        col[group] = layout.col_of(records[first].key);
        ptr[group] = first;
      };
    });
    parallel_ranges(context, carried.size(), 4 * kGrain, [&](int64_t begin, int64_t end) {
      unload_items(records, carry, carried, begin, end);
    });
  });
  return {std::move(*rows), std::move(*cols), std::move(*pointers), std::move(carried)};
}

const Provides<sparsel::sort_coo, sort_coo> kSortCoo;
const Provides<sparsel::group_coo, group_coo> kGroupCoo;

}  // namespace sparsel::cpu
