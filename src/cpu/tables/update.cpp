// The operators that sum the gradient of each row that was read, and then do one thing with it.
#include <cstring>
#include <vector>

#include "cpu/backend.h"
#include "cpu/parallel.h"
#include "cpu/tables/pooling.h"
#include "cpu/tables/uses.h"
#include "ops/errors.h"

namespace sparsel::cpu {
namespace {

/// The part of an optimizer's state that belongs to a feature's table.
float* state_of(std::string_view name, const std::optional<OptimizerState>& state, int64_t feature,
                int64_t elements) {
  if (!state) return nullptr;
  const int64_t start = Indices(state->starts)[feature];
  require(start >= 0 && start <= state->values.size() - elements, "the table of feature ", feature,
          " needs ", elements, " elements of the ", name, " from ", start, " on, but that has ",
          state->values.size());
  return state->values.mutable_data<float>() + start;
}

/// describe(feature, its table, update) completes what the kernel needs to know of one table.
void apply_to_rows(Context& context, const Layout& layout, const Uses& uses, const View& grad,
                   const MutableView& target, UpdateKernel kernel,
                   FunctionRef<void(int64_t, const Feature&, RowUpdate&)> describe) {
  std::vector<RowUpdate> updates(uses.tables.size());
  std::vector<Piece> pieces;
  pieces.reserve(updates.size());
  for (const TableGroups& table : uses.tables) {
    const Feature& feature = layout.features()[table.feature];
    RowUpdate& update = updates[pieces.size()];
    update.rows = uses.rows.data<int64_t>();
    update.weights = target.mutable_data<char>() + feature.start * size_of(target.dtype());
    update.width = feature.width;
    describe(table.feature, feature, update);
    pieces.push_back(sums_of(uses, table, grad, feature.width, kernel, &update));
  }
  apply_sums(context, uses, pieces);
}

}  // namespace

Array lookup_tables_grad(Context& context, const Tables& tables, const Bags& bags,
                         const View& grad) {
  const Layout layout(context, tables, bags, grad.shape()[-1]);
  const Uses uses = group_uses(context, layout, bags, grad.size());
  const DType dtype = tables.weights.dtype();
  Array out = context.allocate(dtype, tables.weights.shape());
  parallel_ranges(context, out.size() * size_of(dtype), 32 * kGrain,
                  [&](int64_t begin, int64_t end) {
                    std::memset(out.mutable_data<char>() + begin, 0, end - begin);
                  });
  apply_to_rows(context, layout, uses, grad, out, embedding_kernels().assign_kernel(dtype),
                [](int64_t, const Feature&, RowUpdate&) {});
  return out;
}

void update_tables(Context& context, const MutableView& weights, const Tables& tables,
                   const Bags& bags, const View& grad, const Optimizer& optimizer) {
  const Layout layout(context, tables, bags, grad.shape()[-1]);
  const Rule rule = rule_of(optimizer);
  const int64_t seed = optimizer.rounding_seed.value_or(0);
  const bool is_rowwise = optimizer.method == Method::kRowwiseAdagrad;
  const MutableView target(weights.mutable_data(), tables.weights.dtype(), tables.weights.shape());
  apply_to_rows(context, layout, group_uses(context, layout, bags, grad.size()), grad, target,
                embedding_kernels().update_kernel(target.dtype(), optimizer.method),
                [&](int64_t at, const Feature& table, RowUpdate& update) {
                  const int64_t elements = table.rows * table.width;
                  update.first = state_of("first state", optimizer.first, at,
                                          is_rowwise ? table.rows : elements);
                  update.second = state_of("second state", optimizer.second, at, elements);
                  update.row_steps = state_of("row steps", optimizer.row_steps, at, table.rows);
                  update.random_key = rounding_key(seed, optimizer.step, table.start);
                  update.rule = rule;
                });
}

const Provides<sparsel::lookup_tables_grad, lookup_tables_grad> kLookupTablesGrad;
const Provides<sparsel::update_tables, update_tables> kUpdateTables;

}  // namespace sparsel::cpu
