// One kernel reduces rows and columns. A team of threads is some lanes across the inner dimension
// by some along the reduced one, so that neighbours read neighbours whichever is the long one.
//
// A team takes one stretch of the reduced dimension. If there are several, their results are
// reduced in turn. Teams and stretches, and so the order of sums, depend on the shape alone.
#include "gpu/backend.h"
#include "gpu/dense/steps.h"
#include "gpu/dense/values.h"
#include "gpu/indices.h"
#include "ops/divisor.h"

namespace sparsel::gpu {
namespace {

/// [outer, length, inner], with the last in units of a thread's Values.
struct Teams {
  Teams(int64_t outer, int64_t its_length, int64_t its_inner)
      : length(its_length),
        inner(its_inner),
        across_bits(std::min(bits_below(inner), kGroupBits)),
        tiles(ceil_div(inner, 1 << across_bits)) {
    constexpr int kLeastStepBits = 2;  // A thread has four loads in flight.
    along_bits = std::clamp(bits_below(length) - kLeastStepBits, 0, kBlockBits - across_bits);
    // Many steps spread a team's fixed costs, but there must be enough threads to fill a card, and
    // a long chain of additions loses accuracy.
    constexpr int kFullCardBits = 18;
    const int filling = bits_below(outer * length * inner) - kFullCardBits;
    stretch = int64_t{1} << (along_bits + std::clamp(filling, 4, 7));
    stretches = ceil_div(length, stretch);
    count = outer * stretches * tiles;
    by_tiles = Divisor(tiles);
    by_stretches = Divisor(stretches);
  }

  int64_t length;
  int64_t inner;
  int across_bits;
  int64_t tiles;
  int along_bits;
  int64_t stretch;
  int64_t stretches;
  int64_t count;
  Divisor by_tiles;
  Divisor by_stretches;
};

template <class Number, int Count>
struct ReduceValues {
  using Scalar = Number;
  using State = Values<Scalar, Count>;
  static constexpr int kSize = Count;

  SPARSEL_DEVICE State empty() const { return State::all(dense::neutral_of<Scalar>(combiner)); }
  SPARSEL_DEVICE State state_of(const State& values, int64_t /*step*/) const { return values; }
  SPARSEL_DEVICE void join(State& state, const State& other) const {
    combine(combiner, state, other);
  }

  SPARSEL_DEVICE void store(State state, int64_t at, int64_t /*first_of_column*/) const {
    if (folds) {
      Values<Scalar, 1> total{{state[0]}};
      SPARSEL_UNROLL
      for (int i = 1; i < kSize; ++i) combine(combiner, total, {{state[i]}});
      state[0] = total[0];
    }
    if (divisor != 1) {
      SPARSEL_UNROLL
      for (int i = 0; i < kSize; ++i) state[i] /= static_cast<Scalar>(divisor);
    }
    // The result is small, and may have any dtype and address.
    SPARSEL_NO_UNROLL
    for (int done = 0; done < (folds ? 1 : kSize); ++done) {
      out.write(folds ? at : at * kSize + done, Values<Scalar, 1>{{state[0]}});
      SPARSEL_UNROLL
      for (int i = 1; i < kSize; ++i) state[i - 1] = state[i];
    }
  }

  dense::Function combiner;
  /// Whether a thread's Values lie along the reduced dimension.
  bool folds;
  int64_t divisor;
  Elements out;
};

template <class Number>
struct LocateExtreme {
  using Scalar = Number;
  static constexpr int kSize = 1;

  struct State {
    Scalar best;
    int64_t step;  // Negative while there is none.
  };

  SPARSEL_DEVICE State empty() const { return {0, -1}; }
  SPARSEL_DEVICE State state_of(const Values<Scalar, 1>& values, int64_t step) const {
    return {values[0], step};
  }

  SPARSEL_DEVICE void join(State& state, const State& other) const {
    if (other.step < 0) return;
    const bool wins = other.step > state.step ? dense::beats(extreme, other.best, state.best)
                                              : !dense::beats(extreme, state.best, other.best);
    if (wins || state.step < 0) state = other;
  }

  SPARSEL_DEVICE void store(const State& state, int64_t at, int64_t first_of_column) const {
    if (bests != nullptr) bests[at] = state.best;
    out.set(at, earlier == nullptr ? state.step : earlier[first_of_column + state.step * inner]);
  }

  dense::Reduction extreme;
  int64_t inner;
  /// Where an earlier pass has found each element, if there was one.
  const int64_t* earlier;
  /// For a later pass, if there is one.
  Scalar* bests;
  MutableIndices out;
};

/// Leaves [outer, stretches, inner].
template <class Reducer>
SPARSEL_KERNEL(kBlockThreads, 4)
void reduce_stretches(Teams teams, Elements x, Reducer reducer) {
  using State = typename Reducer::State;
  constexpr int kSize = Reducer::kSize;
  constexpr int kDepth = 4;
  const int team_bits = teams.across_bits + teams.along_bits;
  const int64_t team = thread_index() >> team_bits;
  const int member = threadIdx.x & ((1 << team_bits) - 1);
  const Divisor::Result tile = teams.by_tiles.divide(team);
  const Divisor::Result stretch = teams.by_stretches.divide(tile.quotient);
  const auto column = static_cast<int64_t>(tile.remainder << teams.across_bits) +
                      (member & ((1 << teams.across_bits) - 1));
  const bool exists = team < teams.count && column < teams.inner;
  const int64_t first_of_column = stretch.quotient * teams.length * teams.inner + column;
  const int64_t begin = stretch.remainder * teams.stretch;
  const int64_t end = exists ? std::min(begin + teams.stretch, teams.length) : 0;
  const int lanes = 1 << teams.along_bits;

  State state = reducer.empty();
  SPARSEL_NO_UNROLL
  for (int64_t step = begin + (member >> teams.across_bits); step < end; step += kDepth * lanes) {
    Elements::Fetched<kSize> fetched[kDepth];
    SPARSEL_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      const int64_t mine = step + i * lanes < end ? step + i * lanes : step;
      fetched[i] = x.fetch<kSize>((first_of_column + mine * teams.inner) * kSize);
    }
    SPARSEL_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      if (step + i * lanes >= end) break;
      const auto values = x.decode<typename Reducer::Scalar, kSize>(fetched[i]);
      reducer.join(state, reducer.state_of(values, step + i * lanes));
    }
  }
  across_threads(state, teams.across_bits, team_bits,
                 [&](State& mine, const State& other) { reducer.join(mine, other); });
  if (exists && member >> teams.across_bits == 0) {
    reducer.store(state, tile.quotient * teams.inner + column, first_of_column);
  }
}

template <class Reducer>
void run_teams(Call& call, const Teams& teams, const Elements& x, const Reducer& reducer) {
  const Grid grid = grid_for(teams.count << (teams.across_bits + teams.along_bits));
  launch<reduce_stretches<Reducer>>(call.stream(), grid, teams, x, reducer);
}

/// Floats are compared as doubles, which spares the rare operator a kernel.
template <class Scalar>
void locate_extremes(Call& call, const dense::ReducePlan& plan, const int64_t* earlier) {
  const Teams teams(plan.outer, plan.length, plan.inner);
  const Elements x(plan.x.data, plan.x.dtype);
  const MutableIndices out(MutableView(plan.out.data, plan.out.dtype, {plan.outer, plan.inner}));
  LocateExtreme<Scalar> reducer{plan.reduction, plan.inner, earlier, nullptr, out};
  if (teams.stretches == 1) return run_teams(call, teams, x, reducer);

  const Array bests = allocate<Scalar>(call.context(), plan.outer * teams.stretches * plan.inner);
  const Array places = allocate<int64_t>(call.context(), bests.size());
  reducer.bests = bests.mutable_data<Scalar>();
  reducer.out = MutableIndices(places);
  run_teams(call, teams, x, reducer);
  dense::ReducePlan rest = plan;
  rest.length = teams.stretches;
  rest.x = {bests.data(), bests.dtype()};
  locate_extremes<Scalar>(call, rest, places.data<int64_t>());
}

}  // namespace

void reduce_elements(Call& call, const dense::ReducePlan& plan) {
  if (plan.locates) {
    const bool is_whole = plan.arithmetic == dense::Arithmetic::kInt64;
    return (is_whole ? locate_extremes<int64_t> : locate_extremes<double>)(call, plan, nullptr);
  }
  const bool is_float = plan.arithmetic == dense::Arithmetic::kFloat;
  const bool folds = is_float && plan.inner == 1 && plan.length % kWideSize == 0;
  const bool is_wide = folds || (is_float && plan.inner % kWideSize == 0);
  const Teams teams(plan.outer, folds ? plan.length / kWideSize : plan.length,
                    is_wide && !folds ? plan.inner / kWideSize : plan.inner);
  std::optional<AlignedInput> aligned;
  if (is_wide)
    aligned.emplace(call, plan.x.data, plan.x.dtype, plan.outer * plan.length * plan.inner);
  const Elements x = aligned ? aligned->elements() : Elements(plan.x.data, plan.x.dtype);

  visit_form(plan.arithmetic, is_wide, [&]<class Scalar, int Size>(Values<Scalar, Size>) {
    ReduceValues<Scalar, Size> reducer{dense::combiner_of(plan.reduction), folds, plan.divisor,
                                       Elements(plan.out.data, plan.out.dtype)};
    if (teams.stretches == 1) return run_teams(call, teams, x, reducer);
    const Array parts = allocate<Scalar>(call.context(), plan.outer * teams.stretches * plan.inner);
    reducer.divisor = 1;
    reducer.out = Elements(parts);
    run_teams(call, teams, x, reducer);
    dense::ReducePlan rest = plan;
    rest.length = teams.stretches;
    rest.x = {parts.data(), parts.dtype()};
    reduce_elements(call, rest);
  });
}

const Provides<dense::run_reduce, reduce_elements> kReduceElements;

}  // namespace sparsel::gpu
