#include <cstring>

#include "cpu/backend.h"
#include "cpu/dense/scalars.h"
#include "cpu/dense/tiles.h"
#include "cpu/indices.h"
#include "cpu/tables/uses.h"
#include "ops/dense/formulas.h"
#include "ops/dense/planning.h"

namespace sparsel::cpu {
namespace {

/// What a random access costs, in consecutive elements.
constexpr int64_t kCostOfRow = 4;

/// Updates rows of a table, each with any number of rows of values.
class Updater {
 public:
  Updater(dense::Update update, const MutableView& table, const View& values)
      : scalars_(dense::arithmetic_of(table.dtype())),
        function_(dense::function_of(update)),
        table_(table),
        values_(values),
        width_(table.shape()[1]),
        bytes_(size_of(table.dtype())),
        repeats_(values.shape().rank() == 0) {}

  /// Whether a row's updates must come together, to be rounded once.
  bool rounds() const {
    return function_ != dense::Function::kIdentity && table_.dtype() != scalars_.dtype;
  }

  void prefetch(int64_t row) const { __builtin_prefetch(row_at(row, 0), 1); }

  /// Only if the update does not round.
  void apply(int64_t row, int64_t entry) const {
    if (function_ != dense::Function::kIdentity) {
      return combine(row_at(row, 0), values_at(entry, 0), width_);
    }
    kernels().arrays->copy({bytes_,
                            {1, 1, width_},
                            values_at(entry, 0),
                            {0, 0, repeats_ ? 0 : 1},
                            row_at(row, 0),
                            {0, 0, 1}});
  }

  void apply_all(int64_t row, const Indices& entries, int64_t begin, int64_t end) const {
    if (!rounds()) {
      for (int64_t use = begin; use < end; ++use) apply(row, entries[use]);
      return;
    }
    Stage results;
    Stage terms;
    const int64_t most = Stage::kBytes / scalars_.bytes;
    for (int64_t column = 0; column < width_; column += most) {
      const int64_t count = std::min(most, width_ - column);
      scalars_.load(table_.dtype(), row_at(row, column), count, results.data);
      for (int64_t use = begin; use < end; ++use) {
        scalars_.load(table_.dtype(), values_at(entries[use], column), repeats_ ? 1 : count,
                      terms.data);
        combine(results.data, terms.data, count);
      }
      scalars_.store(table_.dtype(), results.data, count, row_at(row, column));
    }
  }

 private:
  void* row_at(int64_t row, int64_t column) const {
    return advanced(table_.mutable_data(), (row * width_ + column) * bytes_);
  }

  const void* values_at(int64_t entry, int64_t column) const {
    return advanced(values_.data(), repeats_ ? 0 : (entry * width_ + column) * bytes_);
  }

  void combine(void* results, const void* terms, int64_t count) const {
    scalars_.apply({function_, 2, count, {results, terms}, {false, repeats_}, results});
  }

  Scalars scalars_;
  dense::Function function_;
  const MutableView& table_;
  const View& values_;
  int64_t width_;
  int bytes_;
  bool repeats_;
};

}  // namespace

void gather_rows(Context& context, const View& table, const View& given, const MutableView& out) {
  const int64_t rows = table.shape()[2];
  const Array ids = checked_ids(context, "ids", given, rows);
  if (out.size() == 0) return;
  const Shape& shape = out.shape();
  const int64_t bytes = shape[3] * size_of(out.dtype());
  const int64_t cost = shape[3] + kCostOfRow;
  const dense::Nest nest{3, {shape[0], shape[1], shape[2]}, 0};
  const dense::Strides extents = row_major_extents(nest, ceil_div(kElementsInTask, cost), 2);
  const auto kernel = kernels().arrays->take_rows;
  Tiling(context, nest, extents, cost).for_each_tile([&](const Tile& tile, int /*worker*/) {
    const int64_t first_table = tile.first(0) * shape[1] + tile.first(1);
    const int64_t first_id = tile.first(0) * shape[2] + tile.first(2);
    kernel({.table = {advanced(table.data(), first_table * rows * bytes), rows, bytes},
            .tables = tile.size(1),
            .ids = Indices(ids).raw(),
            .begin = first_id,
            .end = first_id + tile.size(2),
            .out = advanced(out.mutable_data(), (first_table * shape[2] + tile.first(2)) * bytes)});
  });
}

void update_rows(Context& context, dense::Update update, const MutableView& table,
                 const View& given, const View& values) {
  constexpr int64_t kAhead = 8;
  constexpr int64_t kWorthSorting = 32;  // Columns. Sorting an id takes as long as updating these.
  const Array ids = checked_ids(context, "ids", given, table.shape()[0]);
  if (table.size() == 0) return;
  const Updater rows(update, table, values);
  const int64_t width = table.shape()[1];
  // Either way a row meets its values in their order, so the choice does not show in the result.
  if (!rows.rounds() &&
      (width < kWorthSorting ||
       worker_count(context, ids.size() / (2 * kElementsInTask / width + 1)) == 1)) {
    const Indices targets(ids);
    for (int64_t entry = 0; entry < ids.size(); ++entry) {
      if (entry + kAhead < ids.size()) rows.prefetch(targets[entry + kAhead]);
      rows.apply(targets[entry], entry);
    }
    return;
  }
  const Uses uses = group_table(context, {table.shape()[0], 1}, ids);
  const Indices ptr(uses.ptr);
  const auto* targets = uses.rows.data<int64_t>();
  const int64_t groups = ptr.size() - 1;
  parallel_ranges(
      context, groups, kElementsInTask / (width + kCostOfRow), [&](int64_t begin, int64_t end) {
        for (int64_t group = begin; group < end; ++group) {
          if (group + kAhead < end) rows.prefetch(targets[group + kAhead]);
          rows.apply_all(targets[group], Indices(uses.places), ptr[group], ptr[group + 1]);
        }
      });
}

const Provides<dense::gather, gather_rows> kGatherRows;
const Provides<dense::scatter, update_rows> kUpdateRows;

}  // namespace sparsel::cpu
