// Keras's optimizers, as a last step of group and apply.
#include "gpu/backend.h"
#include "gpu/loops/runs.h"

namespace sparsel::gpu {
namespace {

template <int Size>
struct SliceFold {
  using Fetched = Pack<float, Size>;
  static constexpr int kSize = Size;

  struct State {
    Fetched sums;
    Fetched squares;
  };

  SPARSEL_DEVICE State start(int64_t /*at*/) const { return {}; }
  SPARSEL_DEVICE State empty() const { return {}; }
  SPARSEL_DEVICE Fetched fetch(int64_t at) const { return slices[at]; }

  SPARSEL_DEVICE void include(State& state, const Fetched& slice) const {
    SPARSEL_UNROLL
    for (int i = 0; i < Size; ++i) {
      state.sums.elements[i] += slice.elements[i];
      state.squares.elements[i] += slice.elements[i] * slice.elements[i];
    }
  }

  SPARSEL_DEVICE void join(State& state, const State& later) const {
    SPARSEL_UNROLL
    for (int i = 0; i < Size; ++i) {
      state.sums.elements[i] += later.sums.elements[i];
      state.squares.elements[i] += later.squares.elements[i];
    }
  }

  SPARSEL_DEVICE void finish(const State& state, int64_t at) const {
    Fetched weight = weights[at];
    Fetched first = firsts != nullptr ? firsts[at] : Fetched{};
    Fetched second = seconds != nullptr ? seconds[at] : Fetched{};
    SPARSEL_UNROLL
    for (int i = 0; i < Size; ++i) {
      weight.elements[i] -= rule.rate * direction(state.sums.elements[i], state.squares.elements[i],
                                                  first.elements[i], second.elements[i]);
    }
    weights[at] = weight;
    if (firsts != nullptr) firsts[at] = first;
    if (seconds != nullptr) seconds[at] = second;
  }

  /// For a row without slices, under RMSprop or Adam.
  SPARSEL_DEVICE void decay(int64_t at) const {
    if (rule.method == SliceMethod::kAdam) return finish({}, at);
    Fetched average = firsts[at];
    SPARSEL_UNROLL
    for (int i = 0; i < Size; ++i) average.elements[i] *= rule.kept;
    firsts[at] = average;
  }

  /// Updates the method's state.
  SPARSEL_DEVICE float direction(float sum, float squares, float& first, float& second) const {
    if (rule.method == SliceMethod::kSgd) return sum;
    if (rule.method == SliceMethod::kAdam) {
      first += rule.mean_gain * (sum - first);
      second += rule.square_gain * (squares - second);
      return first / (sqrtf(second) + rule.epsilon);
    }
    first = rule.method == SliceMethod::kAdagrad ? first + squares
                                                 : rule.kept * first + rule.square_gain * squares;
    return sum / sqrtf(first + rule.epsilon);
  }

  SliceRule rule;
  const Fetched* slices;
  Fetched* weights;
  Fetched* firsts;
  Fetched* seconds;
};

template <int Size>
void update_rows(Call& call, std::span<const MutableView> variables, const Sorted& sorted,
                 const View& values, const SliceRule& rule) {
  using Floats = Pack<float, Size>;
  const auto variable = [&](size_t at) {
    return at < variables.size() ? variables[at].mutable_data<Floats>() : nullptr;
  };
  const SliceFold<Size> fold{rule, values.data<Floats>(), variable(0), variable(1), variable(2)};
  const Shape& table = variables[0].shape();
  const Array halted = apply_to_runs(call, sorted, table, Needs::kAll, fold);
  if (rule.method != SliceMethod::kRmsprop && rule.method != SliceMethod::kAdam) return;

  const auto* is_halted = halted.data<bool>();
  const Indices used(sorted.keys);
  const int64_t count = sorted.keys.size();
  const Divisor by_columns(table[1] / Size);
  for_each(call, table.elements() / Size, [=] __device__(int64_t at) {
    const auto row = static_cast<int64_t>(by_columns.divide(at).quotient);
    const int64_t next = partition_point(0, count, [&](int64_t use) { return used[use] < row; });
    if (!*is_halted && (next == count || used[next] != row)) fold.decay(at);
  });
}

}  // namespace

void apply_slices(Call& call, std::span<const MutableView> variables, const View& ids,
                  const View& values, const SliceRule& rule) {
  IdList rows(call, "ids", ids, variables[0].shape()[0]);
  rows.drops_negative = rule.method == SliceMethod::kAdam;
  const Sorted sorted = sort_ids(call, rows);
  if (variables[0].size() == 0) return;
  const bool is_wide =
      has_vector_rows(values) && std::all_of(variables.begin(), variables.end(), has_vector_rows);
  (is_wide ? update_rows<kWideSize> : update_rows<1>)(call, variables, sorted, values, rule);
}

const Provides<sparsel::apply_slices, apply_slices> kApplySlices;

}  // namespace sparsel::gpu
