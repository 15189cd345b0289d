// A thread evaluates one column of a message at a time, and neighbouring threads take neighbouring
// columns. Rows are cut into pieces, which the gather-and-reduce loop then joins in a fixed order.
#include "ops/graph/messages.h"

#include "gpu/backend.h"
#include "gpu/graph/spmm.h"
#include "gpu/indices.h"
#include "ops/visit.h"

namespace sparsel::gpu {
namespace {

constexpr int kPieceBits = 6;

/// A bad id reads as 0.
template <class T>
SPARSEL_DEVICE T evaluate(const MessagePlan& plan, int64_t entry, int64_t segment, int64_t column) {
  T values[Messages::kMaxTables + Messages::kMaxSteps];
  int count = 0;
  for (; count < plan.table_count; ++count) {
    const MessagePlan::Table& table = plan.tables[count];
    int64_t row = table.read == Messages::kOwnRow ? entry : 0;
    if (table.read == Messages::kSegmentRow) row = segment;
    if (table.read >= 0) row = table.ids[entry];
    const int64_t at = row * table.width + (table.span > 1 ? column / table.span : column);
    values[count] = is_valid_id(row, table.rows) ? static_cast<const T*>(table.data)[at] : 0;
  }
  for (int at = 0; at < plan.step_count; ++at, ++count) {
    const Step& step = plan.steps[at];
    visit_formula<dense::ScalarMath<T>>(step, [&](const auto function) {
      values[count] = function(values[step.a], values[step.b]);
    });
  }
  return values[count - 1];
}

MessagePlan checked_plan(Call& call, const Messages& messages) {
  const MessagePlan plan = plan_of(messages);
  for (const MessagePlan::Table& table : std::span(plan.tables, plan.table_count)) {
    if (table.read >= 0) check_ids(call, "ids", messages.ids[table.read], table.rows);
  }
  return plan;
}

/// Each row has a piece for every stretch of entries that it touches, and at least one.
SPARSEL_DEVICE int64_t first_piece(const Pointers& pointers, int64_t row) {
  return row + (pointers[row] >> kPieceBits);
}

template <class T>
SPARSEL_KERNEL(kBlockThreads)
void reduce_pieces(MessagePlan plan, Pointers pointers, int64_t pieces, Reduce reduce, T* out) {
  const int64_t piece = thread_index() / plan.width;
  const int64_t column = thread_index() % plan.width;
  if (piece >= pieces) return;
  const int64_t row = partition_point(
      0, pointers.rows - 1, [&](int64_t at) { return first_piece(pointers, at + 1) <= piece; });
  const int64_t begin = clamp((piece - row) << kPieceBits, pointers[row], pointers[row + 1]);
  const int64_t end = clamp((piece - row + 1) << kPieceBits, pointers[row], pointers[row + 1]);
  const T mirror = reduce == Reduce::kMin ? -1 : 1;
  T total = reduce == Reduce::kSum || pointers.length(row) == 0 ? 0 : -HUGE_VAL;
  for (int64_t entry = begin; entry < end; ++entry) {
    const T value = evaluate<T>(plan, entry, row, column) * mirror;
    total = reduce == Reduce::kSum ? total + value : dense::formulas::maximum(total, value);
  }
  out[thread_index()] = total * mirror;
}

/// A group of lanes sums one head of one entry.
template <class T>
SPARSEL_KERNEL(kBlockThreads)
void sum_heads(MessagePlan plan, int64_t heads, int lanes, T* out) {
  const int64_t at = thread_index() / lanes;
  const int64_t span = plan.width / heads;
  const int lane = threadIdx.x & (lanes - 1);
  const bool exists = at < plan.entries * heads;
  T total = -T{0};
  for (int64_t column = lane; exists && column < span; column += lanes) {
    total += evaluate<T>(plan, at / heads, 0, at % heads * span + column);
  }
  total = across_lanes(total, lanes, [](T a, T b) { return a + b; });
  if (exists && lane == 0) out[at] = total;
}

}  // namespace

Array reduce_messages(Call& call, const View& ptr, const Messages& messages, Reduce reduce) {
  const Pointers pointers(ptr, messages.entries);
  check_pointers(call, "ptr", pointers);
  const MessagePlan plan = checked_plan(call, messages);
  const int64_t count = pointers.rows > 0 ? pointers.rows + (plan.entries >> kPieceBits) : 0;
  const Array pieces = call.context().allocate(messages.tables[0].dtype(), {count, plan.width});
  visit_dtype<float, double>(pieces.dtype(), [&]<class T>(T) {
    launch<reduce_pieces<T>>(call.stream(), grid_for(pieces.size()), plan, pointers, count, reduce,
                             pieces.mutable_data<T>());
  });
  const Array starts = allocate<int64_t>(call.context(), ptr.size());
  auto* start = starts.mutable_data<int64_t>();
  for_each(call, ptr.size(),
           [=] __device__(int64_t row) { start[row] = first_piece(pointers, row); });
  return reduce_groups(call, {starts}, pieces, reduce);
}

Array write_messages(Call& call, const Messages& messages, int64_t heads) {
  const MessagePlan plan = checked_plan(call, messages);
  Array out = call.context().allocate(messages.tables[0].dtype(), {plan.entries, heads});
  const int lanes = 1 << std::min(bits_below(plan.width / heads), kGroupBits);
  visit_dtype<float, double>(out.dtype(), [&]<class T>(T) {
    launch<sum_heads<T>>(call.stream(), grid_for(out.size() * lanes), plan, heads, lanes,
                         out.mutable_data<T>());
  });
  return out;
}

const Provides<sparsel::reduce_messages, reduce_messages> kReduceMessages;
const Provides<sparsel::write_messages, write_messages> kWriteMessages;

}  // namespace sparsel::gpu
