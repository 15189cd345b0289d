#include "ops/tables/row_gradients.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/backend.h"
#include "cpu/parallel.h"
#include "cpu/tables/uses.h"
#include "ops/errors.h"
#include "ops/shapes.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kElementsInTask = int64_t{1} << 15;
constexpr int64_t kStaged = 1024;

std::span<const int64_t> span_of(const Array& rows) {
  return {rows.data<int64_t>(), static_cast<size_t>(rows.size())};
}

int64_t rows_in_task(int64_t width) { return ceil_div(kElementsInTask, width + 16); }

/// A copy of the ids, if they are int64 and ascend without repeats. Throws for one that is no row.
std::optional<Array> distinct_rows(Context& context, std::string_view name, const View& ids,
                                   int64_t count) {
  Array rows = checked_ids(context, name, ids, count);
  if (rows.dtype() != DType::kInt64) return std::nullopt;
  const auto given = span_of(rows);
  if (std::ranges::adjacent_find(given, std::greater_equal<>()) != given.end()) return std::nullopt;
  return rows;
}

Array required_rows(Context& context, std::string_view name, const View& ids, int64_t count) {
  std::optional<Array> rows = distinct_rows(context, name, ids, count);
  require(rows.has_value(), Argument{name}, " must ascend without repeats");
  return std::move(*rows);
}

/// Null `values` are zeros.
void write_rows(Context& context, const MutableView& table, std::span<const int64_t> rows,
                const char* values) {
  constexpr int64_t kAhead = 8;
  const int64_t bytes = table.shape()[1] * size_of(table.dtype());
  char* out = table.mutable_data<char>();
  parallel_ranges(context, std::ssize(rows), rows_in_task(table.shape()[1]),
                  [&](int64_t begin, int64_t end) {
                    for (int64_t at = begin; at < end; ++at) {
                      const char* later = out + rows[std::min(at + kAhead, end - 1)] * bytes;
                      for (int64_t line = 0; line < std::min<int64_t>(bytes, 512); line += 64) {
                        __builtin_prefetch(later + line, 1);
                      }
                      if (values == nullptr) {
                        std::memset(out + rows[at] * bytes, 0, bytes);
                      } else {
                        std::memcpy(out + rows[at] * bytes, values + at * bytes, bytes);
                      }
                    }
                  });
}

StepTarget step_of(const MutableView& weights, const StepStates& states, const StepRule& rule) {
  const auto floats = [](const std::optional<MutableView>& state) {
    return state ? state->mutable_data<float>() : nullptr;
  };
  const auto narrow = [](double value) { return static_cast<float>(value); };
  return {.weights = weights.mutable_data<float>(),
          .mean = floats(states.mean),
          .squares = floats(states.squares),
          .extra = floats(states.extra),
          .rate = narrow(rule.rate),
          .sign = narrow(rule.sign),
          .decay = narrow(rule.decay),
          .kept = narrow(rule.kept),
          .eps = narrow(rule.eps),
          .momentum = narrow(rule.momentum),
          .gain = narrow(rule.gain),
          .square_kept = narrow(rule.square_kept),
          .square_gain = narrow(1 - rule.square_kept),
          .root_scale = narrow(rule.root_scale),
          .nesterov = rule.nesterov,
          // The root of a subnormal number is below 1e-19.
          .flushes = rule.method == StepMethod::kSgd || rule.eps >= 1e-12};
}

/// Steps the elements [begin, end), whose gradient it writes out piece by piece in the cache.
void sweep(StepKernel kernel, const StepTarget& step, std::span<const int64_t> rows,
           const float* sums, int64_t width, int64_t begin, int64_t end) {
  alignas(64) std::array<float, kStaged> staged{};
  int64_t next = std::ranges::lower_bound(rows, begin / width) - rows.begin();
  for (; begin < end; begin += kStaged) {
    const int64_t stop = std::min(begin + kStaged, end);
    bool is_written = false;
    for (; next < std::ssize(rows) && rows[next] * width < stop; ++next) {
      const int64_t start = rows[next] * width;
      const int64_t first = std::max(start, begin);
      std::copy_n(sums + next * width + (first - start), std::min(start + width, stop) - first,
                  staged.data() + (first - begin));
      is_written = true;
      if (start + width > stop) break;
    }
    kernel(step, {.start = begin, .width = stop - begin, .grad = staged.data()});
    if (is_written) staged.fill(0);
  }
}

}  // namespace

RowSums sum_rows(Context& context, const View& ids, const std::optional<View>& offsets,
                 const std::optional<View>& weights, const View& grad, int64_t count) {
  const int64_t width = grad.shape()[1];
  // Rows of no width are grouped as if they had one.
  const Uses uses =
      group_table(context, {count, std::max<int64_t>(width, 1)}, ids, offsets, weights);
  const auto* rows = uses.rows.data<int64_t>();
  const int64_t end = uses.ptr.size() - 1;
  const int64_t first = end > 0 && rows[0] < 0 ? 1 : 0;
  RowSums out{allocate<int64_t>(context, end - first),
              context.allocate(DType::kFloat32, {end - first, width})};
  std::copy(rows + first, rows + end, out.rows.mutable_data<int64_t>());
  if (out.sums.size() == 0) return out;

  Piece piece = sums_of(uses, {0, first, end}, grad, width, {}, nullptr);
  piece.out = out.sums.mutable_data<float>();
  piece.out_stride = width;
  apply_sums(context, uses, {&piece, 1});
  return out;
}

void set_rows(Context& context, const MutableView& table, const View& cleared, const View& rows,
              const View& values) {
  const Array old_rows = required_rows(context, "cleared", cleared, table.shape()[0]);
  const Array new_rows = required_rows(context, "rows", rows, table.shape()[0]);
  if (table.size() == 0) return;
  write_rows(context, table, span_of(old_rows), nullptr);
  write_rows(context, table, span_of(new_rows), values.data<char>());
}

void step_rows(Context& context, const MutableView& weights, const StepStates& states,
               const std::optional<View>& ids, const View& values, const StepRule& rule) {
  const StepTarget step = step_of(weights, states, rule);
  const StepKernel kernel = embedding_kernels().step_kernel(rule.method);
  if (!ids) {
    // In whole pieces, so that the same elements share a vector at any number of threads.
    const int64_t size = weights.size();
    return parallel_ranges(context, ceil_div(size, kStaged), kElementsInTask / kStaged,
                           [&](int64_t begin, int64_t end) {
                             const int64_t start = begin * kStaged;
                             kernel(step, {.start = start,
                                           .width = std::min(end * kStaged, size) - start,
                                           .grad = values.data<float>() + start});
                           });
  }

  const int64_t count = weights.shape()[0];
  const int64_t width = weights.shape()[1];
  const std::optional<Array> distinct = distinct_rows(context, "ids", *ids, count);
  if (weights.size() == 0) return;
  std::optional<RowSums> summed;
  if (!distinct) summed = cpu::sum_rows(context, *ids, std::nullopt, std::nullopt, values, count);
  const std::span<const int64_t> rows = span_of(distinct ? *distinct : summed->rows);
  const float* sums = distinct ? values.data<float>() : summed->sums.data<float>();
  if (rule.sweeps) {
    return parallel_ranges(context, ceil_div(weights.size(), kStaged), kElementsInTask / kStaged,
                           [&](int64_t begin, int64_t end) {
                             sweep(kernel, step, rows, sums, width, begin * kStaged,
                                   std::min(end * kStaged, weights.size()));
                           });
  }
  parallel_ranges(context, std::ssize(rows), rows_in_task(width), [&](int64_t begin, int64_t end) {
    kernel(step, {.rows = rows.data() + begin,
                  .count = end - begin,
                  .width = width,
                  .grad = sums + begin * width});
  });
}

const Provides<sparsel::sum_rows, sum_rows> kSumRows;
const Provides<sparsel::set_rows, set_rows> kSetRows;
const Provides<sparsel::step_rows, step_rows> kStepRows;

}  // namespace sparsel::cpu
