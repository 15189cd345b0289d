#include "ops/tables/slices.h"

#include <algorithm>

#include "cpu/backend.h"
#include "cpu/parallel.h"
#include "cpu/tables/uses.h"
#include "ops/errors.h"
#include "ops/shapes.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kBytesInTask = int64_t{1} << 17;

/// Every negative id becomes -1, which an update leaves out. Throws for one that is too large.
Array with_negatives_pruned(Context& context, const View& ids, int64_t rows) {
  Array pruned = allocate<int64_t>(context, ids.size());
  const Indices given(ids);
  for (int64_t at = 0; at < ids.size(); ++at) {
    if (given[at] >= rows) fail_id("ids", at, given[at], rows);
    pruned.mutable_data<int64_t>()[at] = std::max<int64_t>(given[at], -1);
  }
  return pruned;
}

/// Calls visit(begin, end) for the runs of rows that are not among `used`, which ascends.
void for_each_gap(Context& context, const Shape& table, std::span<const int64_t> used,
                  FunctionRef<void(int64_t, int64_t)> visit) {
  const int64_t grain = kBytesInTask / (table[1] * int64_t{sizeof(float)});
  parallel_ranges(context, table[0], grain, [&](int64_t begin, int64_t end) {
    for (auto next = std::ranges::lower_bound(used, begin); next != used.end() && *next < end;
         ++next) {
      visit(begin, *next);
      begin = *next + 1;
    }
    visit(begin, end);
  });
}

}  // namespace

void apply_slices(Context& context, std::span<const MutableView> variables, const View& ids,
                  const View& values, const SliceRule& rule) {
  const Shape& shape = variables[0].shape();
  const int64_t width = shape[1];
  std::optional<Array> pruned;
  if (rule.method == SliceMethod::kAdam) {
    pruned = with_negatives_pruned(context, ids, shape[0]);
  } else {
    check_ids(context, "ids", ids, shape[0]);
  }
  if (shape.elements() == 0) return;

  const Uses uses = group_table(context, shape, pruned ? *pruned : ids);
  SliceUpdate update{.table = {},
                     .ptr = Indices(uses.ptr).raw(),
                     .places = Indices(uses.places).raw(),
                     .grad = values.data<float>(),
                     .rule = rule};
  update.table.rows = uses.rows.data<int64_t>();
  update.table.weights = variables[0].mutable_data();
  update.table.width = width;
  if (variables.size() > 1) update.table.first = variables[1].mutable_data<float>();
  if (variables.size() > 2) update.table.second = variables[2].mutable_data<float>();

  const SliceKernel kernel = embedding_kernels().slice_kernel(rule.method);
  for (const TableGroups& table : uses.tables) {  // One, or none without ids.
    const Piece piece = sums_of(uses, table, values, width, kernel.with_gradient, &update);
    apply_sums(context, uses, {&piece, 1});
  }
  if (kernel.without_gradient == nullptr) return;
  const std::span used(update.table.rows, uses.ptr.size() - 1);
  for_each_gap(context, shape, used, [&](int64_t begin, int64_t end) {
    kernel.without_gradient(update, begin * width, end * width);
  });
}

const Provides<sparsel::apply_slices, apply_slices> kApplySlices;

}  // namespace sparsel::cpu
