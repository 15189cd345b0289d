#include "gpu/backend.h"
#include "gpu/dense/steps.h"
#include "gpu/loops/row_copy.h"
#include "gpu/loops/runs.h"

namespace sparsel::gpu {
namespace {

template <class Scalar, int Size>
struct ScatterFold {
  using State = Values<Scalar, Size>;
  using Fetched = Elements::Fetched<Size>;
  static constexpr int kSize = Size;

  SPARSEL_DEVICE State start(int64_t at) const { return table.read<Scalar, Size>(at * Size); }
  SPARSEL_DEVICE State empty() const { return State::all(dense::neutral_of<Scalar>(combiner)); }
  SPARSEL_DEVICE Fetched fetch(int64_t at) const { return values.fetch<Size>(at * Size * stride); }

  SPARSEL_DEVICE void include(State& state, const Fetched& fetched) const {
    State next = values.decode<Scalar, Size>(fetched);
    if (update == dense::Update::kAssign) {
      state = next;
      return;
    }
    if constexpr (std::is_floating_point_v<Scalar>) {
      if (update == dense::Update::kDivide) {
        SPARSEL_UNROLL
        for (int i = 0; i < Size; ++i) state[i] /= next[i];
        return;
      }
    }
    if (update == dense::Update::kSubtract) {
      SPARSEL_UNROLL
      for (int i = 0; i < Size; ++i) next[i] = dense::formulas::negated(next[i]);
    }
    join(state, next);
  }

  SPARSEL_DEVICE void join(State& state, const State& later) const {
    combine(combiner, state, later);
  }

  SPARSEL_DEVICE void finish(const State& state, int64_t at) const {
    table.write(at * Size, state);
  }

  dense::Update update;
  dense::Function combiner;
  Elements table;
  Elements values;
  int stride;  // 0 for a scalar.
};

/// A product of many factors can overflow where the row, taking them one by one, does not.
Needs needs_of(dense::Update update) {
  if (update == dense::Update::kAssign) return Needs::kLast;
  const bool scales = update == dense::Update::kMultiply || update == dense::Update::kDivide;
  return scales ? Needs::kAllInOrder : Needs::kAll;
}

}  // namespace

void gather_rows(Call& call, const View& table, const View& ids, const MutableView& out) {
  const int64_t rows = table.shape()[2];
  check_ids(call, "ids", ids, rows);
  if (out.size() == 0) return;
  std::optional<Array> aligned;
  if (reinterpret_cast<uintptr_t>(out.data()) % kVectorBytes != 0) {
    aligned = call.context().allocate(out.dtype(), out.shape());
  }
  const Indices id(ids);
  const int64_t count = ids.shape()[1];
  const Divisor by_count(count);
  const Divisor by_outer(table.shape()[1]);
  copy_rows(call, aligned ? MutableView(*aligned) : out, table, table.shape()[3],
            [=] __device__(int64_t at) {
              const auto [matrix, entry] = by_count.divide(at);
              const int64_t row = id[by_outer.divide(matrix).quotient * count + entry];
              const int64_t first = static_cast<int64_t>(matrix) * rows;
              return Run{is_valid_id(row, rows) ? first + row : Run::kPadding, 1};
            });
  if (!aligned) return;
  runtime::copy_on_device(out.mutable_data(), aligned->data(), out.size() * size_of(out.dtype()),
                          call.stream());
}

void scatter_rows(Call& call, dense::Update update, const MutableView& table, const View& ids,
                  const View& values) {
  const Sorted sorted = sort_ids(call, {call, "ids", ids, table.shape()[0]});
  if (table.size() == 0) return;
  const Elements rows(table);
  const Elements slices(values);
  const dense::Function combiner =
      dense::function_of(update == dense::Update::kSubtract ? dense::Update::kAdd : update);
  const int stride = values.shape().rank() == 0 ? 0 : 1;
  const bool is_wide =
      stride == 1 && table.shape()[1] % kWideSize == 0 && rows.is_wide() && slices.is_wide();
  visit_form(dense::arithmetic_of(table.dtype()), is_wide,
             [&]<class Scalar, int Size>(Values<Scalar, Size>) {
               const ScatterFold<Scalar, Size> fold{update, combiner, rows, slices, stride};
               apply_to_runs(call, sorted, table.shape(), needs_of(update), fold);
             });
}

const Provides<dense::gather, gather_rows> kGatherRows;
const Provides<dense::scatter, scatter_rows> kScatterRows;

}  // namespace sparsel::gpu
