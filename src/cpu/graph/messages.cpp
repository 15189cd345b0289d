// Checks the ids of a batch of messages, and feeds it to the kernels.
#include <algorithm>
#include <array>

#include "cpu/backend.h"
#include "cpu/graph/message_kernels.h"
#include "cpu/graph/spmm.h"
#include "cpu/loops/grouping.h"
#include "cpu/loops/row_walk.h"
#include "cpu/parallel.h"
#include "ops/shapes.h"

namespace sparsel::cpu {
namespace {

/// One task's memory.
class Stage {
 public:
  Stage(const Messages& messages, const MessagePlan& plan)
      : messages_(messages),
        plan_(plan),
        rows_(plan.table_count),
        scratch_(plan.table_count + plan.step_count) {
    for (int at = 0; at < plan.table_count; ++at) {
      const auto reads_alike = [&](const MessagePlan::Table& other) {
        return other.read == plan.tables[at].read && other.rows == plan.tables[at].rows;
      };
      const auto* first = std::find_if(plan.tables, plan.tables + at, reads_alike);
      rows_of_[at] = rows_[first - plan.tables].data();
    }
  }

  /// The entries of these rows, the first of which is `first_row` unless they are a block of it.
  MessageBatch operator()(const RowBatch& batch, int64_t first_row) {
    const int64_t first = batch.first_entry;
    const int count = batch.bounds[batch.rows];
    for (int at = 0; at < plan_.table_count; ++at) {
      const MessagePlan::Table& table = plan_.tables[at];
      int32_t* rows = rows_[at].data();
      if (rows != rows_of_[at]) continue;
      if (table.read >= 0) {
        const int64_t end = std::min(first + count + kMessageLookahead, plan_.entries);
        IdColumn{"ids", &messages_.ids[table.read], table.rows}.read(first, end, rows);
      } else if (table.read == Messages::kSegmentRow) {
        for (int row = 0; row < batch.rows; ++row) {
          fill_past(rows + batch.bounds[row], rows + batch.bounds[row + 1],
                    static_cast<int32_t>(first_row + row));
        }
      }
    }
    return {&plan_, rows_of_.data(), first, count, scratch_.front().bytes.data()};
  }

 private:
  struct alignas(64) StepResults {
    std::array<char, kStepBytes> bytes;
  };

  /// In whole stretches, since the end of a short row would be mispredicted.
  static void fill_past(int32_t* begin, const int32_t* end, int32_t row) {
    do {
      begin = std::fill_n(begin, 16, row);
    } while (begin < end);
  }

  const Messages& messages_;
  const MessagePlan& plan_;
  std::vector<std::array<int32_t, kBlock + kMessageLookahead>> rows_;
  std::array<const int32_t*, Messages::kMaxTables> rows_of_{};
  std::vector<StepResults> scratch_;
};

int64_t grain_of(const MessagePlan& plan) { return RowWalk::grain(plan.width); }

}  // namespace

Array reduce_messages(Context& context, const View& ptr, const Messages& messages, Reduce reduce) {
  const MessagePlan plan = plan_of(messages);
  const DType dtype = messages.tables[0].dtype();
  const RowWalk walk(ptr, plan.entries, check_pointers(context, "ptr", ptr, plan.entries));
  Array out = context.allocate(dtype, {walk.rows(), plan.width});
  const Array partials = context.allocate(dtype, {walk.blocks(), plan.width});
  const auto row_of = [&](const Array& array, int64_t row) {
    return array.mutable_data<char>() + row * plan.width * size_of(dtype);
  };
  const std::vector<LongRow>& long_rows = walk.long_rows();

  parallel_ranges(context, walk.steps(), grain_of(plan), [&](int64_t begin, int64_t end) {
    Stage stage(messages, plan);
    walk.walk(begin, end, 0, walk.rows(), [&](RowBatch& batch, int64_t place) {
      batch.out = row_of(batch.partial ? partials : out, place);
      const auto ends_before = [&](int64_t at) {
        return long_rows[at].first_block + long_rows[at].blocks <= place;
      };
      const int64_t row = batch.partial
                              ? long_rows[partition_point(std::ssize(long_rows), ends_before)].row
                              : place;
      kernels().messages(dtype).reduce(stage(batch, row), batch, reduce);
    });
  });
  parallel_ranges(context, std::ssize(long_rows), grain_of(plan), [&](int64_t begin, int64_t end) {
    for (const LongRow& row : std::span(long_rows).subspan(begin, end - begin)) {
      combine_blocks(dtype, reduce, row.length, plan.width, row_of(partials, row.first_block),
                     row_of(out, row.row));
    }
  });
  return out;
}

Array write_messages(Context& context, const Messages& messages, int64_t heads) {
  const MessagePlan plan = plan_of(messages);
  const DType dtype = messages.tables[0].dtype();
  Array out = context.allocate(dtype, {plan.entries, heads});
  // Each tile of columns passes over a batch's rows, which should stay in the cache meanwhile.
  const int64_t most = std::clamp<int64_t>(16 * kBlock / heads, 32, kBlock);
  parallel_ranges(context, plan.entries, grain_of(plan), [&](int64_t begin, int64_t end) {
    Stage stage(messages, plan);
    for (; begin < end; begin += most) {
      const std::array<int32_t, 2> bounds{0, static_cast<int32_t>(std::min(most, end - begin))};
      const RowBatch batch{begin, bounds.data(), 1, false, nullptr, nullptr};
      char* rows = out.mutable_data<char>() + begin * heads * size_of(dtype);
      kernels().messages(dtype).write(stage(batch, 0), heads, rows);
    }
  });
  return out;
}

const Provides<sparsel::reduce_messages, reduce_messages> kReduceMessages;
const Provides<sparsel::write_messages, write_messages> kWriteMessages;

}  // namespace sparsel::cpu
