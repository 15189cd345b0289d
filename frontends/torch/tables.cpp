// The operators on embedding tables.
#include "binding.h"

namespace sparsel::pytorch {

template <>
Tables read(Call& call) {
  return {call.tensor(), call.tensor(), call.tensor(), call.optional_tensor()};
}

template <>
Packing read(Call& call) {
  return {call.tensor(), call.integer(), {call.integer(), call.integer()}};
}

template <>
Bags read(Call& call) {
  Bags bags{call.tensor(), call.tensor(), read<Pooling>(call), call.optional_tensor()};
  const std::vector<View> parts = call.tensors();
  require(parts.empty() || parts.size() == 3, "a variable batch is described by three tensors");
  if (!parts.empty()) bags.variable = {parts[0], parts[1], parts[2]};
  return bags;
}

template <>
StepStates read(Call& call) {
  return {call.optional_mutable_tensor(), call.optional_mutable_tensor(),
          call.optional_mutable_tensor()};
}

template <>
StepRule read(Call& call) {
  return {read<StepMethod>(call), call.flag(),   call.number(), call.number(),
          call.number(),          call.number(), call.number(), call.number(),
          call.number(),          call.number(), call.number(), call.flag()};
}

namespace {

DType dtype_for(RowFormat format) {
  if (format == RowFormat::kFloat32) return DType::kFloat32;
  if (format == RowFormat::kFloat16) return DType::kFloat16;
  require(format == RowFormat::kBFloat16, "the result must be float32, float16 or bfloat16");
  return DType::kBFloat16;
}

Array lookup_floats(Context& context, const Tables& tables, const Bags& bags, int64_t size,
                    RowFormat result_format) {
  return lookup(context, tables, bags, size, dtype_for(result_format));
}

Array lookup_packed(Context& context, const Tables& layout, const Packing& packing,
                    const Bags& bags, int64_t size, RowFormat result_format) {
  Tables tables = layout;
  tables.packing = packing;
  return lookup_floats(context, tables, bags, size, result_format);
}

std::optional<OptimizerState> state(Call& call) {
  const std::optional<MutableView> values = call.optional_mutable_tensor();
  const std::optional<View> starts = call.optional_tensor();
  if (!values || !starts) return std::nullopt;
  return OptimizerState{*values, *starts};
}

template <bool CountsStep>
void update(Call& call) {
  const MutableView weights = call.mutable_tensor();
  const Tables tables{weights, call.tensor(), call.tensor(), call.optional_tensor()};
  const Bags bags = read<Bags>(call);
  const View grad = call.tensor();
  Optimizer optimizer{.method = read<Method>(call)};
  // What changes from step to step comes as a tensor, which a compiled graph reads anew.
  optimizer.schedule.learning_rate = call.tensor();
  optimizer.eps = call.number();
  optimizer.weight_decay = call.number();
  optimizer.decoupled = call.flag();
  optimizer.max_norm = call.number();
  optimizer.beta1 = call.number();
  optimizer.beta2 = call.number();
  if constexpr (CountsStep) {
    optimizer.schedule.steps_taken = call.optional_mutable_tensor();
  } else {
    optimizer.schedule.step = call.optional_tensor();
  }
  optimizer.schedule.rounding_seed = call.optional_tensor();
  optimizer.first = state(call);
  optimizer.second = state(call);
  optimizer.row_steps = state(call);
  update_tables(call.context(), weights, tables, bags, grad, optimizer);
}

}  // namespace

std::vector<Binding> table_bindings() {
  return bind(kTableKernels,
              {adapted<lookup, lookup_floats>(), adapted<lookup, lookup_packed>("lookup_packed"),
               adapted<update_tables, update<false>>(),
               adapted<update_tables, update<true>>("step_tables")});
}

}  // namespace sparsel::pytorch
