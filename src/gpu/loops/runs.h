// Group and apply for one table of any dtype: what its rows become, given their slices.
//
// A thread takes some columns of one run of equal ids. Long runs are shared through chunks, aligned
// stretches of sorted ids that lie within one run: a first launch folds each, and the run's thread
// joins their results in order. This is not embedding/pool.h's loop, which only adds float rows.
#pragma once

#include "gpu/dense/values.h"
#include "gpu/loops/sorting.h"
#include "ops/divisor.h"

namespace sparsel::gpu {

/// Which of a run's slices a Fold must see.
enum class Needs : uint8_t { kAll, kAllInOrder, kLast };

template <class State>
struct Runs {
  static constexpr int kChunk = 64;

  Indices keys;
  Indices order;
  int64_t size;
  int64_t rows;
  int64_t columns;  // In units of a thread's Values.
  Divisor by_columns;
  Needs needs;
  Check faults;
  State* chunks;
  /// Whether the device has a fault. Decided once, so that no update stops half way.
  bool* is_halted;
};

template <class Fold>
SPARSEL_KERNEL(kBlockThreads, 4)
void fold_runs(Runs<typename Fold::State> runs, Fold fold, bool is_final) {
  constexpr int kChunk = Runs<typename Fold::State>::kChunk;
  constexpr int kDepth = 4;
  if (!is_final && thread_index() == 0) *runs.is_halted = has_pending_fault(runs.faults);
  const Divisor::Result place = runs.by_columns.divide(thread_index());
  const auto column = static_cast<int64_t>(place.remainder);
  int64_t begin = static_cast<int64_t>(place.quotient) * (is_final ? 1 : kChunk);
  if (begin >= runs.size) return;
  const int64_t row = runs.keys[begin];
  if (row == runs.rows) return;

  // The chunks lie between `cut` and `resume`.
  int64_t end = begin + kChunk;
  int64_t cut = end;
  int64_t resume = end;
  if (is_final) {
    if (*runs.is_halted || (begin > 0 && runs.keys[begin - 1] == row)) return;
    end = end_of_run(runs.keys, runs.size, begin);
    cut = runs.needs == Needs::kAll ? std::min(ceil_div(begin, kChunk) * kChunk, end) : end;
    resume = std::max(cut, end / kChunk * kChunk);
    if (runs.needs == Needs::kLast) begin = end - 1;
  } else if (runs.needs != Needs::kAll || end > runs.size || runs.keys[end - 1] != row) {
    return;
  }

  auto state = is_final ? fold.start(row * runs.columns + column) : fold.empty();
  const int64_t count = end - begin - (resume - cut);
  SPARSEL_NO_UNROLL
  for (int64_t done = 0; done < count; done += kDepth) {
    int64_t slices[kDepth];
    SPARSEL_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      const int64_t at = begin + std::min(done + i, count - 1);
      slices[i] = runs.order[at < cut ? at : at + (resume - cut)];
    }
    typename Fold::Fetched fetched[kDepth];
    SPARSEL_UNROLL
    for (int i = 0; i < kDepth; ++i) fetched[i] = fold.fetch(slices[i] * runs.columns + column);
    SPARSEL_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      if (done + i < count) fold.include(state, fetched[i]);
    }
  }
  if (!is_final) {
    runs.chunks[thread_index()] = state;
    return;
  }
  SPARSEL_UNROLL_FOUR
  for (int64_t chunk = cut / kChunk; chunk < resume / kChunk; ++chunk) {
    fold.join(state, runs.chunks[chunk * runs.columns + column]);
  }
  fold.finish(state, row * runs.columns + column);
}

/// Queues `fold` on each row that an id names, unless the device has a fault. Returns a flag that
/// says so. The table must not be empty.
///
/// A Fold addresses the table and the slices in units of Fold::kSize elements. A row's State is
/// start(at) and a chunk's empty(); it takes include(state, fetch(at)) and join(state, chunk), and
/// ends in finish(state, at).
template <class Fold>
Array apply_to_runs(Call& call, const Sorted& sorted, const Shape& table, Needs needs,
                    const Fold& fold) {
  using State = typename Fold::State;
  const int64_t size = sorted.keys.size();
  const int64_t columns = table[1] / Fold::kSize;
  const int64_t chunks = needs == Needs::kAll ? size / Runs<State>::kChunk * columns : 0;
  Scratch<State> states(call.context(), chunks);
  Array is_halted = allocate<bool>(call.context(), 1);
  const Runs<State> runs{.keys = Indices(sorted.keys),
                         .order = Indices(sorted.order),
                         .size = size,
                         .rows = table[0],
                         .columns = columns,
                         .by_columns = Divisor(columns),
                         .needs = needs,
                         .faults = call.check("ids"),
                         .chunks = states.data(),
                         .is_halted = is_halted.mutable_data<bool>()};
  launch<fold_runs<Fold>>(call.stream(), grid_for(chunks), runs, fold, false);
  launch<fold_runs<Fold>>(call.stream(), grid_for(size * columns), runs, fold, true);
  return is_halted;
}

}  // namespace sparsel::gpu
