#include "cpu/graph/survey.h"

#include <algorithm>
#include <mutex>

#include "cpu/backend.h"
#include "cpu/parallel.h"
#include "ops/shapes.h"

namespace sparsel::cpu {
namespace {

constexpr IdRange kNoIds{0, -1};

struct Findings {
  void merge(const Findings& other) {
    rows = {std::min(rows.min, other.rows.min), std::max(rows.max, other.rows.max)};
    cols = {std::min(cols.min, other.cols.min), std::max(cols.max, other.cols.max)};
    faults = {faults.descends || other.faults.descends, faults.repeats || other.faults.repeats};
  }

  IdRange rows{INT64_MAX, INT64_MIN};
  IdRange cols{INT64_MAX, INT64_MIN};
  OrderFaults faults{};
};

Findings inspect(const int64_t* row, const int64_t* col, int64_t begin, int64_t end, int64_t size) {
  Findings all;
  all.faults.descends = row == nullptr;
  // In blocks, so that the second scan of each finds it in the cache.
  for (; begin < end; begin += kBlock) {
    const int64_t last = std::min(begin + kBlock, end);
    Findings block;
    block.faults = all.faults.descends
                       ? all.faults
                       : kernels().order_faults(row, col, begin, std::min(last, size - 1));
    block.cols = kernels().id_range(col, begin, last);
    if (row != nullptr) {
      block.rows = block.faults.descends ? kernels().id_range(row, begin, last)
                                         : IdRange{row[begin], row[last - 1]};
    }
    all.merge(block);
  }
  return all;
}

}  // namespace

Survey survey_entries(Context& context, const View* row, const View& col) {
  if (col.size() == 0) {
    return {kNoIds, kNoIds, row != nullptr ? Order::kStrictlySorted : Order::kUnsorted};
  }
  Findings all;
  std::mutex mutex;
  parallel_ranges(context, col.size(), 2 * kGrain, [&](int64_t begin, int64_t end) {
    const Findings part = inspect(row != nullptr ? row->data<int64_t>() : nullptr,
                                  col.data<int64_t>(), begin, end, col.size());
    const std::lock_guard lock(mutex);
    all.merge(part);
  });
  const Order sorted = all.faults.repeats ? Order::kSorted : Order::kStrictlySorted;
  return {row != nullptr ? all.rows : kNoIds, all.cols,
          all.faults.descends ? Order::kUnsorted : sorted};
}

Array survey(Context& context, const std::optional<View>& row, const View& col) {
  const Survey found = survey_entries(context, row ? &*row : nullptr, col);
  const std::array numbers{found.rows.min, found.rows.max, found.cols.min, found.cols.max,
                           static_cast<int64_t>(found.order)};
  Array out = allocate<int64_t>(context, numbers.size());
  std::copy(numbers.begin(), numbers.end(), out.mutable_data<int64_t>());
  return out;
}

const Provides<sparsel::survey, survey> kSurvey;

}  // namespace sparsel::cpu
