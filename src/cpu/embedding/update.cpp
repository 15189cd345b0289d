// The operators that sum the gradient of each row that was read, and then do one thing with it.
#include <cmath>
#include <cstring>
#include <vector>

#include "cpu/embedding/pooling.h"
#include "cpu/embedding/uses.h"
#include "cpu/operators.h"
#include "cpu/parallel.h"
#include "ops/errors.h"

namespace sparsel::cpu {
namespace {

/// The finalizer of SplitMix64.
uint64_t mix(uint64_t word) {
  word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9;
  word = (word ^ (word >> 27)) * 0x94D049BB133111EB;
  return word ^ (word >> 31);
}

Rule rule_of(const Optimizer& optimizer) {
  const bool decoupled = optimizer.decoupled || optimizer.method == Method::kAdam;
  const double decay = optimizer.weight_decay;
  Rule rule{};
  rule.learning_rate = static_cast<float>(optimizer.learning_rate);
  rule.eps = static_cast<float>(optimizer.eps);
  rule.l2_decay = static_cast<float>(decoupled ? 0 : decay);
  rule.kept = static_cast<float>(decoupled ? 1 - optimizer.learning_rate * decay : 1);
  rule.max_norm = static_cast<float>(optimizer.max_norm);
  rule.rounds_stochastically = optimizer.rounding_seed.has_value();
  for (int moment = 0; moment < 2 && optimizer.method == Method::kAdam; ++moment) {
    const double beta = moment == 0 ? optimizer.beta1 : optimizer.beta2;
    rule.moment_gain[moment] = static_cast<float>(1 - beta);
    rule.log_beta[moment] = static_cast<float>(std::log(beta));
    rule.correction[moment] = static_cast<float>(1 / (1 - std::pow(beta, optimizer.step)));
  }
  return rule;
}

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
void apply_to_rows(Context& context, const Layout& layout, const Batch& bags, const View& grad,
                   const MutableView& target, UpdateKernel kernel,
                   FunctionRef<void(int64_t, const Feature&, RowUpdate&)> describe) {
  const Uses uses = group_uses(context, layout, bags, grad.size());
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

    // The gradient is read as a table whose rows may start at any element.
    const Gather gather{.table = {grad.data(), grad.size() - feature.width + 1, feature.width},
                        .ids = Indices(uses.places).raw(),
                        .weights = uses.factors ? uses.factors->data() : nullptr,
                        .weight_order = {},
                        .entries = uses.places.size(),
                        .reduce = Reduce::kSum};
    pieces.push_back({table.first_group, table.end_group, RowFormat::kFloat32,
                      Pool{gather, sizeof(float), {}}, RowSink{kernel.take, &update},
                      kernel.prefetch});
  }
  pool_pieces(
      context, RowWalk(uses.ptr, uses.places.size()), pieces,
      [](int64_t, int64_t, int64_t) { fail("the offsets changed while they were being read"); });
}

}  // namespace

Array lookup_tables_grad(Context& context, const Tables& tables, const Batch& bags,
                         const View& grad) {
  const Layout layout(context, tables, bags, grad.shape()[-1]);
  const DType dtype = tables.weights.dtype();
  Array out = context.allocate(dtype, tables.weights.shape());
  parallel_ranges(context, out.size() * size_of(dtype), 32 * kGrain,
                  [&](int64_t begin, int64_t end) {
                    std::memset(out.mutable_data<char>() + begin, 0, end - begin);
                  });
  apply_to_rows(context, layout, bags, grad, out, embedding_kernels().assign_kernel(dtype),
                [](int64_t, const Feature&, RowUpdate&) {});
  return out;
}

void update_tables(Context& context, const MutableView& weights, const Tables& tables,
                   const Batch& bags, const View& grad, const Optimizer& optimizer) {
  const Layout layout(context, tables, bags, grad.shape()[-1]);
  const Rule rule = rule_of(optimizer);
  const uint64_t step_key = mix(mix(optimizer.rounding_seed.value_or(0)) + optimizer.step);
  const bool is_rowwise = optimizer.method == Method::kRowwiseAdagrad;
  const MutableView target(weights.mutable_data(), tables.weights.dtype(), tables.weights.shape());
  apply_to_rows(context, layout, bags, grad, target,
                embedding_kernels().update_kernel(target.dtype(), optimizer.method),
                [&](int64_t at, const Feature& table, RowUpdate& update) {
                  const int64_t elements = table.rows * table.width;
                  update.first = state_of("first state", optimizer.first, at,
                                          is_rowwise ? table.rows : elements);
                  update.second = state_of("second state", optimizer.second, at, elements);
                  update.row_steps = state_of("row steps", optimizer.row_steps, at, table.rows);
                  update.random_key = mix(step_key + table.start);
                  update.rule = rule;
                });
}

}  // namespace sparsel::cpu
