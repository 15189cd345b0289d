// The operators that sum the gradient of each row that was read, and then do one thing with it.
#include "gpu/backend.h"
#include "gpu/tables/optimizers.h"
#include "gpu/tables/pool.h"
#include "gpu/tables/uses.h"

namespace sparsel::gpu {
namespace {

struct GradientTerms {
  SPARSEL_DEVICE Term operator()(int64_t at) const {
    const Use use = uses[at];
    return {reinterpret_cast<const char*>(grad + use.place), use.factor};
  }

  const Use* uses;
  const float* grad;
};

SPARSEL_KERNEL(kPoolThreads, kPoolBlocks)
void sum_chunks(const Feature* features, RowGroups groups, int64_t entries, Pool pool,
                const float* grad) {
  const int64_t start = pool.group() * Pool::kChunk;
  if (pool.group() >= pool.slots || groups.uses[start].owner < 0) return;
  const int width = features[groups.uses[start].owner].width;
  const Share chunk = pool.chunk_at(start, entries, width);
  if (chunk.head == 0 || groups.keys[start] != groups.keys[chunk.end - 1]) return;
  for (int first = pool.lane() * kQuad; first < width; first += pool.tile_width()) {
    const Sums sums =
        pool.sum_entries(FloatReader{width}, GradientTerms{groups.uses, grad}, chunk, first, width);
    pool.store_chunk(sums, chunk, first, width);
  }
}

/// A row's gradient never goes to memory. One that is wider than a tile is summed in each pass.
SPARSEL_KERNEL(kPoolThreads, kPoolBlocks * 3 / 4)
void apply_to_rows(const Feature* features, RowGroups groups, Pool pool, const float* grad,
                   Update update) {
  const int64_t count = *groups.count;
  if (int64_t{blockIdx.x} * kPoolThreads >> pool.lane_bits >= count) return;
  const int64_t group = std::min(pool.group(), count - 1);
  const int64_t begin = groups.starts[group];
  const int64_t start = groups.keys[begin];
  const int owner = groups.uses[begin].owner;
  const bool has_row =
      pool.group() < count && owner >= 0 && (update.states == nullptr || update.states[owner].fits);
  const int width = has_row ? features[owner].width : 0;
  const Share share = pool.share(begin, groups.starts[group + 1], width);

  RowStep step(update, owner, start, has_row ? (start - features[owner].start) / width : 0, width);
  step.begin(pool.lane(), pool.lanes());
  Sums sums{};
  bool has_sums = false;
  SPARSEL_NO_UNROLL
  for (int turn = 0; turn <= static_cast<int>(Pass::kWrite); ++turn) {
    const auto pass = static_cast<Pass>(turn);
    if (!step.needs(pass)) continue;
    float squares = 0;
    for (int first = pool.lane() * kQuad; first < width; first += pool.tile_width()) {
      if (!has_sums) {
        sums = pool.sum_entries(FloatReader{width}, GradientTerms{groups.uses, grad}, share, first,
                                width);
        pool.add_chunks(sums, share, first, width);
        has_sums = width <= pool.tile_width();
      }
      SPARSEL_UNROLL
      for (int part = 0; part < Sums::kParts; ++part) {
        const int column = pool.column_of(first, part);
        if (column < width) squares += step.visit(pass, column, sums.parts[part]);
      }
    }
    if (pass != Pass::kWrite) step.conclude(pass, squares, pool.lane(), pool.lanes());
  }
}

void group_and_apply(Call& call, const LayoutMemory& described, int64_t table_elements,
                     const View& grad, const Update& update) {
  const Layout& layout = described.layout();
  const int64_t entries = layout.offsets.entries;
  if (entries == 0 || layout.bags == 0) return;
  const GroupMemory grouped = group_uses(call, layout, table_elements, update.states != nullptr);
  const PoolMemory memory(call, entries, described.mean_width());
  const Pool& pool = memory.pool();
  if (pool.slots > 0) {
    launch<sum_chunks>(call.stream(), pool.grid(pool.slots), layout.features, grouped.groups(),
                       entries, pool, grad.data<float>());
  }
  // Only the device knows how many groups there are.
  launch<apply_to_rows>(call.stream(), pool.grid(entries), layout.features, grouped.groups(), pool,
                        grad.data<float>(), update);
}

struct StateArray {
  StateArray(const std::optional<OptimizerState>& state, const Check& fit_check)
      : values(state ? state->values.mutable_data<float>() : nullptr),
        size(state ? state->values.size() : 0),
        starts(state ? Indices(state->starts) : Indices(std::nullopt)),
        check(fit_check) {}

  /// The part of a feature's table. Clears `fits` if there is no room for it.
  SPARSEL_DEVICE float* part(int64_t feature, int64_t elements, bool& fits) const {
    if (starts.data == nullptr) return nullptr;
    const int64_t start = starts[feature];
    if (start >= 0 && start <= size - elements) return values + start;
    refuse(check, feature, feature, elements, start, size);
    fits = false;
    return nullptr;
  }

  float* values;
  int64_t size;
  Indices starts;
  Check check;
};

template <class T>
const T* element_of(const std::optional<View>& setting) {
  return setting ? setting->data<T>() : nullptr;
}

/// Finds each table's state, and completes the rule from the schedule.
void prepare(Call& call, const Layout& layout, const Optimizer& optimizer, TableState* states,
             Rule* rule) {
  const Check step_check = call.check("step counts from 1, but is {}");
  const StateArray first(optimizer.first,
                         call.check("the table of feature {} needs {} elements of the first state "
                                    "from {} on, but that has {}"));
  const StateArray second(optimizer.second,
                          call.check("the table of feature {} needs {} elements of the second "
                                     "state from {} on, but that has {}"));
  const StateArray row_steps(optimizer.row_steps,
                             call.check("the table of feature {} needs {} elements of the row "
                                        "steps from {} on, but that has {}"));
  const auto* rates = element_of<float>(optimizer.schedule.learning_rate);
  const auto* steps = element_of<int64_t>(optimizer.schedule.step);
  const auto* seeds = element_of<int64_t>(optimizer.schedule.rounding_seed);
  const int64_t given_step = optimizer.step;
  const int64_t given_seed = optimizer.rounding_seed.value_or(0);
  const Method method = optimizer.method;
  const Rule given = rule_of(optimizer);
  const double decoupled_decay =
      optimizer.decoupled || method == Method::kAdam ? optimizer.weight_decay : 0;
  const Feature* features = layout.features;
  for_each(call, layout.count, [=] __device__(int64_t at) {
    const int64_t step = steps != nullptr ? *steps : given_step;
    const Feature& table = features[at];
    TableState& state = states[at];
    state.fits = table.owner == at && table.has_ids && table.width > 0;
    if (state.fits) {
      const int64_t elements = table.rows * table.width;
      state.first =
          first.part(at, method == Method::kRowwiseAdagrad ? table.rows : elements, state.fits);
      state.second = second.part(at, elements, state.fits);
      state.row_steps = row_steps.part(at, table.rows, state.fits);
      state.random_key = rounding_key(seeds != nullptr ? *seeds : given_seed, step, table.start);
    }
    if (at > 0) return;
    if (step < 1) refuse(step_check, 0, step);
    const bool corrects = steps != nullptr && method == Method::kAdam;
    const auto correction = [&](float log_beta, float otherwise) {
      return corrects ? RowStep::correction(static_cast<float>(step), log_beta) : otherwise;
    };
    *rule = {
        .learning_rate = rates != nullptr ? +*rates : given.learning_rate,
        .eps = given.eps,
        .l2_decay = given.l2_decay,
        .kept = rates != nullptr ? static_cast<float>(1 - *rates * decoupled_decay) : given.kept,
        .max_norm = given.max_norm,
        .moment_gain = {given.moment_gain[0], given.moment_gain[1]},
        .log_beta = {given.log_beta[0], given.log_beta[1]},
        .correction = {correction(given.log_beta[0], given.correction[0]),
                       correction(given.log_beta[1], given.correction[1])},
        .rounds_stochastically = given.rounds_stochastically || seeds != nullptr};
  });
}

}  // namespace

Array lookup_tables_grad(Call& call, const Tables& tables, const Bags& bags, const View& grad) {
  const LayoutMemory described(call, tables, bags, grad.shape()[-1]);
  Array out = call.context().allocate(tables.weights.dtype(), tables.weights.shape());
  fill_zeros(call, out);
  group_and_apply(call, described, out.size(), grad,
                  {out.mutable_data(), out.dtype(), nullptr, nullptr, Method::kSgd});
  return out;
}

void update_tables(Call& call, const MutableView& weights, const Tables& tables, const Bags& bags,
                   const View& grad, const Optimizer& optimizer) {
  const LayoutMemory described(call, tables, bags, grad.shape()[-1]);
  Scratch<TableState> states(call.context(), tables.starts.size());
  Scratch<Rule> rule(call.context(), 1);
  prepare(call, described.layout(), optimizer, states.data(), rule.data());
  group_and_apply(call, described, tables.weights.size(), grad,
                  {weights.mutable_data(), tables.weights.dtype(), states.data(), rule.data(),
                   optimizer.method});
}

const Provides<sparsel::lookup_tables_grad, lookup_tables_grad> kLookupTablesGrad;
const Provides<sparsel::update_tables, update_tables> kUpdateTables;

}  // namespace sparsel::gpu
