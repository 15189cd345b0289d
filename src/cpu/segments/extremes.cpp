#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "cpu/backend.h"
#include "cpu/graph/spmm.h"
#include "cpu/indices.h"
#include "cpu/loops/grouping.h"
#include "cpu/parallel.h"
#include "cpu/simd_kernels.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

/// Comparing a narrower row in place takes less time than sorting its entry.
constexpr int64_t kWorthGrouping = 4;

/// From the last entry to the first, so that one comparison settles ties and empty segments.
template <class T, bool IsMax>
void compare_in_place(const IdColumn& keys, const View& table, const Extremes& result) {
  using Limits = std::numeric_limits<T>;
  constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  constexpr T kLowest = Limits::has_infinity ? -kHighest : Limits::lowest();
  const int64_t entries = table.shape()[0];
  const int64_t width = table.shape()[1];
  T* out = result.out.mutable_data<T>();
  auto* arg = result.arg.mutable_data<int64_t>();
  std::fill_n(out, result.out.size(), IsMax ? kLowest : kHighest);
  std::fill_n(arg, result.out.size(), entries);
  std::array<int32_t, kBlock> key;  // NOLINT(*-member-init): filled as far as it is read
  for (int64_t end = entries; end > 0; end -= kBlock) {
    const int64_t begin = std::max<int64_t>(end - kBlock, 0);
    keys.read(begin, end, key.data());
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t entry = end - 1; entry >= begin; --entry) {
        const int64_t place = key[entry - begin] * width + column;
        const T value = table.data<T>()[entry * width + column];
        // Choosing the address, and not the value, keeps compilers from making a branch of it.
        const int wins =
            int{IsMax ? value >= out[place] : value <= out[place]} | int{std::isnan(value)};
        const std::array values{out[place], value};
        const std::array entry_of{arg[place], entry};
        out[place] = values[wins];
        arg[place] = entry_of[wins];
      }
    }
  }
  for (int64_t at = 0; at < result.out.size(); ++at) out[at] = arg[at] == entries ? 0 : out[at];
}

}  // namespace

Extremes extremes_by_ids(Context& context, const View& ids, const View& table, int64_t count,
                         Reduce reduce) {
  const int64_t entries = ids.size();
  const IdColumn keys{"ids", &ids, count};
  if (const auto ptr = pointers_if_sorted(context, entries, keys)) {
    return cpu::spmm_with_arg(context, {*ptr}, table, reduce);
  }
  const DType dtype = table.dtype();
  const bool is_plain =
      dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kInt64;
  if (is_plain && table.shape()[1] < kWorthGrouping) {
    const Shape shape{count, table.shape()[1]};
    Extremes result{context.allocate(dtype, shape), context.allocate(DType::kInt64, shape)};
    visit_dtype<float, double, int64_t>(dtype, [&]<class T>(T) {
      (reduce == Reduce::kMax ? compare_in_place<T, true> : compare_in_place<T, false>)(keys, table,
                                                                                        result);
    });
    return result;
  }
  const CsrArrays sorted = sort_by_key(context, entries, keys, {"", nullptr, entries});
  Extremes result = cpu::spmm_with_arg(context, {sorted.rowptr, sorted.col}, table, reduce);
  const auto* order = sorted.col.data<int32_t>();
  auto* arg = result.arg.mutable_data<int64_t>();
  parallel_ranges(context, result.arg.size(), 4 * kGrain, [=](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) arg[at] = arg[at] < entries ? order[arg[at]] : entries;
  });
  return result;
}

Array place_winners(Context& context, const View& arg, const View& grad, int64_t rows) {
  constexpr int64_t kAhead = 32;
  const int64_t width = grad.shape()[1];
  Array out = context.allocate(grad.dtype(), {rows, width});
  visit_bits(grad.dtype(), [&]<class T>(T) {
    T* to = out.mutable_data<T>();
    const auto* winners = arg.data<int64_t>();
    parallel_ranges(context, out.size(), 16 * kGrain,
                    [=](int64_t begin, int64_t end) { std::fill(to + begin, to + end, T{0}); });
    parallel_ranges(context, grad.shape()[0], kGrain / (width + 1),
                    [&](int64_t begin, int64_t end) {
                      const int64_t last = end * width - 1;
                      const int64_t ahead = ceil_div(kAhead, width + 1) * width;
                      for (int64_t at = begin * width; at <= last;) {
                        for (int64_t column = 0; column < width; ++column, ++at) {
                          const int64_t soon = winners[std::min(at + ahead, last)];
                          if (is_valid_id(soon, rows))
                            __builtin_prefetch(to + soon * width + column, 1);
                          const int64_t row = winners[at];
                          if (!is_valid_id(row, rows + 1)) fail_id("arg", at, row, rows + 1);
                          if (row < rows) to[row * width + column] = grad.data<T>()[at];
                        }
                      }
                    });
  });
  return out;
}

const Provides<sparsel::extremes_by_ids, extremes_by_ids> kExtremesByIds;
const Provides<sparsel::place_winners, place_winners> kPlaceWinners;

}  // namespace sparsel::cpu
