// A thread evaluates one column of a message at a time.
#include "ops/graph/messages.h"

#include "gpu/backend.h"
#include "gpu/loops/pieces.h"
#include "ops/visit.h"

namespace sparsel::gpu {
namespace {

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

template <class T>
struct MessageTerms {
  SPARSEL_DEVICE T operator()(int64_t /*batch*/, int64_t row, int64_t entry, int64_t column) const {
    return evaluate<T>(plan, entry, row, column);
  }

  MessagePlan plan;
};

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
  const View like(nullptr, messages.tables[0].dtype(), {0, plan.width});
  return visit_dtype<float, double>(like.dtype(), [&]<class T>(T) {
    return reduce_terms<T>(call, pointers, like, reduce, MessageTerms<T>{plan});
  });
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
