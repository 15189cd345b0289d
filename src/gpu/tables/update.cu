// The operators that sum the gradient of each row that was read, and then do one thing with it.
//
// Beside the sort they take four launches: the layout, the keys, the chunks of long runs, and the
// pass over the rows. Each needs all blocks of the one before.
#include "gpu/backend.h"
#include "gpu/tables/pool.h"
#include "gpu/tables/preparation.h"
#include "gpu/tables/uses.h"

namespace sparsel::gpu {
namespace {

struct GradientTerms {
  SPARSEL_DEVICE Term operator()(int64_t at) const {
    const Use use = uses[at];
    return {reinterpret_cast<const char*>(grad + use.place), use.factor};
  }

  const SortedUses& uses;
  const float* grad;
};

/// Decides once whether an update goes ahead, so that another stream's fault cannot stop it half
/// way.
struct Gate {
  SPARSEL_DEVICE void operator()(int64_t /*thread*/) const {
    *is_open = !is_update || !has_pending_fault(faults);
    if (*is_open && steps_taken != nullptr) ++*steps_taken;
  }

  bool is_update;
  Check faults;
  bool* is_open;
  int64_t* steps_taken;
};

/// The first threads prepare the features too.
struct Keys {
  SPARSEL_DEVICE int64_t operator()(int64_t entry) const {
    const Layout& layout = write_use.layout;
    SPARSEL_NO_UNROLL
    for (int64_t at = entry; at < layout.count; at += layout.offsets.entries) prepare(at);
    return write_use(entry);
  }

  Preparation prepare;
  UseWriter write_use;
};

SPARSEL_KERNEL(kPoolThreads, kPoolBlocks)
void sum_chunks(const Feature* features, SortedUses uses, Pool pool, const float* grad, Gate gate) {
  if (thread_index() == 0) gate(0);
  const int64_t start = pool.group() * Pool::kChunk;
  if (pool.group() >= pool.slots || uses[start].owner < 0) return;
  const int width = features[uses[start].owner].width;
  const Share chunk = pool.chunk_at(start, uses.size, width);
  if (chunk.head == 0 || uses.keys[start] != uses.keys[chunk.end - 1]) return;
  for (int first = pool.lane() * kQuad; first < width; first += pool.tile_width()) {
    const Sums sums =
        pool.sum_entries(FloatReader{width}, GradientTerms{uses, grad}, chunk, first, width);
    pool.store_chunk(sums, chunk, first, width);
  }
}

/// A row's gradient never goes to memory. One that is wider than a tile is summed in each pass. A
/// group without a run still joins the shuffles.
SPARSEL_DEVICE void apply_to_row(const Feature* features, const SortedUses& uses, const Pool& pool,
                                 const float* grad, const Update& update, int64_t begin,
                                 bool has_run) {
  const int64_t start = uses.keys[begin];
  const int owner = has_run ? uses[begin].owner : -1;
  const bool has_row = owner >= 0 && (update.states == nullptr || update.states[owner].fits);
  const int width = has_row ? features[owner].width : 0;
  const Share share =
      pool.share(begin, has_row ? end_of_run(uses.keys, uses.size, begin) : begin, width);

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
        sums = pool.sum_entries(FloatReader{width}, GradientTerms{uses, grad}, share, first, width);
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

/// A block lists the runs that start in its stretch of the uses, and its groups share them.
SPARSEL_KERNEL(kPoolThreads, kPoolBlocks * 3 / 4)
void apply_to_rows(const Feature* features, SortedUses uses, int stretch, Pool pool,
                   const float* grad, Update update, const bool* is_open) {
  __shared__ int runs;
  __shared__ int run_starts[kPoolThreads];
  if (!*is_open) return;
  if (threadIdx.x == 0) runs = 0;
  device::sync_block();
  const int me = static_cast<int>(threadIdx.x);
  const int64_t first = int64_t{blockIdx.x} * stretch;
  const int64_t at = first + me;
  if (me < stretch && at < uses.size && (at == 0 || uses.keys[at] != uses.keys[at - 1])) {
    run_starts[device::atomic_add(&runs, 1)] = me;
  }
  device::sync_block();
  SPARSEL_NO_UNROLL
  for (int done = 0; done < runs; done += kPoolThreads >> pool.lane_bits) {
    const int run = done + (me >> pool.lane_bits);
    apply_to_row(features, uses, pool, grad, update, first + (run < runs ? run_starts[run] : 0),
                 run < runs);
  }
}

/// A use for each group until the blocks fill a card several times, and then up to one for each
/// thread, so that duplicates leave fewer groups idle.
int stretch_for(int64_t entries, const Pool& pool) {
  constexpr int64_t kEnoughBlocks = 4096;
  const int groups = kPoolThreads >> pool.lane_bits;
  return groups * std::clamp<int64_t>(entries / groups / kEnoughBlocks, 1, 1 << pool.lane_bits);
}

void group_and_apply(Call& call, const LayoutMemory& described, int64_t table_elements,
                     const View& grad, const Optimizer& optimizer, const Update& update) {
  const Layout& layout = described.layout();
  const Preparation prepare(call, layout, optimizer, update.states, update.rule);
  Scratch<bool> is_open(call.context(), 1);
  const auto& taken = optimizer.schedule.steps_taken;
  const Gate gate{update.states != nullptr, layout.id_check, is_open.data(),
                  taken ? taken->mutable_data<int64_t>() : nullptr};
  const int64_t entries = layout.offsets.entries;
  if (entries == 0 || layout.bags == 0) {
    for_each(call, layout.count, prepare);
    return for_each(call, 1, gate);
  }
  Scratch<Use> by_entry(call.context(), entries);
  const Sorted sorted = sort_by(call, entries, bits_below(table_elements + 1),
                                Keys{prepare, {layout, by_entry.data(), table_elements}});
  const SortedUses uses{by_entry.data(), Indices(sorted.keys), Indices(sorted.order), entries};
  const PoolMemory memory(call, entries, described.mean_width());
  const Pool& pool = memory.pool();
  launch<sum_chunks>(call.stream(), pool.grid(pool.slots), layout.features, uses, pool,
                     grad.data<float>(), gate);
  const int stretch = stretch_for(entries, pool);
  launch<apply_to_rows>(
      call.stream(), grid_for(ceil_div(entries, stretch) * kPoolThreads, kPoolThreads),
      layout.features, uses, stretch, pool, grad.data<float>(), update, is_open.data());
}

}  // namespace

Array lookup_tables_grad(Call& call, const Tables& tables, const Bags& bags, const View& grad) {
  const LayoutMemory described(call, tables, bags, grad.shape()[-1]);
  Array out = call.context().allocate(tables.weights.dtype(), tables.weights.shape());
  fill_zeros(call, out);
  group_and_apply(call, described, out.size(), grad, {},
                  {out.mutable_data(), out.dtype(), nullptr, nullptr, Method::kSgd});
  return out;
}

void update_tables(Call& call, const MutableView& weights, const Tables& tables, const Bags& bags,
                   const View& grad, const Optimizer& optimizer) {
  const LayoutMemory described(call, tables, bags, grad.shape()[-1]);
  Scratch<TableState> states(call.context(), tables.starts.size());
  Scratch<Rule> rule(call.context(), 1);
  group_and_apply(call, described, tables.weights.size(), grad, optimizer,
                  {weights.mutable_data(), tables.weights.dtype(), states.data(), rule.data(),
                   optimizer.method});
}

const Provides<sparsel::lookup_tables_grad, lookup_tables_grad> kLookupTablesGrad;
const Provides<sparsel::update_tables, update_tables> kUpdateTables;

}  // namespace sparsel::gpu
