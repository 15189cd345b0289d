#include "ops/graph/messages.h"

#include <algorithm>

#include "ops/backend.h"
#include "ops/checks.h"

namespace sparsel {
namespace {

void check_table(const Messages& messages, int64_t at, std::optional<int64_t> segments) {
  const View& table = messages.tables[at];
  const Shape& shape = table.shape();
  const std::string name = item_name("tables", at);
  check_dtype(name, table, std::array{messages.tables[0].dtype()});
  require(shape.rank() == 2 && shape[1] > 0 && messages.width % shape[1] == 0, Argument{name},
          " must be a matrix whose width divides ", messages.width, ", but has shape ", shape);
  const int64_t read = messages.reads[at];
  const int64_t least = segments ? Messages::kSegmentRow : Messages::kFirstRow;
  if (read < least || read >= std::ssize(messages.ids)) {
    fail(Argument{"reads"}, "[", at, "] is ", read, ", outside [", least, ", ",
         std::ssize(messages.ids), ")");
  }
  if (read == Messages::kOwnRow) check_shape(name, table, {messages.entries, shape[1]});
  if (read == Messages::kFirstRow) check_shape(name, table, {1, shape[1]});
  if (read == Messages::kSegmentRow) check_shape(name, table, {segments.value_or(0), shape[1]});
}

void check_messages(const Messages& messages, std::optional<int64_t> segments) {
  const int64_t tables = std::ssize(messages.tables);
  const int64_t steps = std::ssize(messages.steps);
  check_count("entries", messages.entries);
  require(messages.width > 0, Argument{"width"}, " must be positive, but is ", messages.width);
  require(tables > 0 && tables <= Messages::kMaxTables && steps <= Messages::kMaxSteps,
          "there must be 1 to ", Messages::kMaxTables, " tables and at most ", Messages::kMaxSteps,
          " steps, but there are ", tables, " and ", steps);
  require(std::ssize(messages.reads) == tables, Argument{"reads"}, " must have ", tables,
          " numbers, but has ", std::ssize(messages.reads));
  check_dtype("tables[0]", messages.tables[0], kWideFloatDTypes);
  for (int64_t at = 0; at < tables; ++at) check_table(messages, at, segments);
  for (const View& ids : messages.ids) {
    check_dtype("ids", ids, std::array{DType::kInt32});
    check_shape("ids", ids, {messages.entries});
  }
  for (int64_t at = 0; at < steps; ++at) {
    const Step& step = messages.steps[at];
    require(step.operation <= Operation::kSoftplus && std::min(step.a, step.b) >= 0 &&
                std::max(step.a, step.b) < tables + at,
            Argument{"steps"}, "[", at, "] must be a known operation on earlier values");
  }
}

}  // namespace

MessagePlan plan_of(const Messages& messages) {
  MessagePlan plan{};
  for (const View& table : messages.tables) {
    const int64_t read = messages.reads[plan.table_count];
    const int64_t width = table.shape()[1];
    plan.tables[plan.table_count++] = {
        table.data(), read >= 0 ? messages.ids[read].data<int32_t>() : nullptr,
        read,         table.shape()[0],
        width,        messages.width / width};
  }
  for (const Step& step : messages.steps) plan.steps[plan.step_count++] = step;
  plan.entries = messages.entries;
  plan.width = messages.width;
  return plan;
}

Array reduce_messages(Context& context, const View& ptr, const Messages& messages, Reduce reduce) {
  return run_operator<reduce_messages>(context, [&](auto kernel) {
    check_pointer_vector("ptr", ptr, kIndexDTypes);
    check_count("segments", ptr.size() - 1);
    check_messages(messages, ptr.size() - 1);
    require(reduce == Reduce::kSum || reduce == Reduce::kMin || reduce == Reduce::kMax,
            Argument{"reduce"}, " must be sum, min or max, but is ", static_cast<int64_t>(reduce));
    return kernel(context, ptr, messages, reduce);
  });
}

Array write_messages(Context& context, const Messages& messages, int64_t heads) {
  return run_operator<write_messages>(context, [&](auto kernel) {
    check_messages(messages, std::nullopt);
    require(heads > 0 && messages.width % heads == 0, Argument{"heads"}, " must divide ",
            messages.width, ", but is ", heads);
    return kernel(context, messages, heads);
  });
}

}  // namespace sparsel
