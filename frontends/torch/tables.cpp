// The operators on embedding tables.
#include <array>

#include "binding.h"
#include "families.h"
#include "ops/errors.h"
#include "sparsel/embedding.h"

namespace sparsel::pytorch {
namespace {

Tables tables_in(const View& weights, Call& call) {
  return {weights, call.tensor(), call.tensor(), call.optional_tensor()};
}

Tables tables(Call& call) { return tables_in(call.tensor(), call); }

Tables packed_tables(Call& call) {
  Tables read = tables(call);
  read.packing = {call.tensor(), call.integer(), {call.integer(), call.integer()}};
  return read;
}

Batch bags(Call& call) {
  Batch read{call.tensor(), call.tensor(), enumerator<Pooling>(call), call.optional_tensor()};
  const std::vector<View> parts = call.tensors();
  require(parts.empty() || parts.size() == 3, "a variable batch is described by three tensors");
  if (!parts.empty()) read.variable = {parts[0], parts[1], parts[2]};
  return read;
}

/// Given as the RowFormat of that dtype.
DType result_dtype(Call& call) {
  const auto format = enumerator<RowFormat>(call);
  if (format == RowFormat::kFloat32) return DType::kFloat32;
  if (format == RowFormat::kFloat16) return DType::kFloat16;
  require(format == RowFormat::kBFloat16,
          "lookup: the result must be float32, float16 or bfloat16");
  return DType::kBFloat16;
}

std::optional<OptimizerState> state(Call& call) {
  const std::optional<MutableView> values = call.optional_mutable_tensor();
  const std::optional<View> starts = call.optional_tensor();
  if (!values || !starts) return std::nullopt;
  return OptimizerState{*values, *starts};
}

void update(Call& call) {
  const MutableView weights = call.mutable_tensor();
  const Tables given_tables = tables_in(weights, call);
  const Batch given_bags = bags(call);
  const View grad = call.tensor();
  Optimizer optimizer{.method = enumerator<Method>(call)};
  // What changes from step to step comes as a tensor, which a compiled graph reads anew.
  optimizer.schedule.learning_rate = call.tensor();
  optimizer.eps = call.number();
  optimizer.weight_decay = call.number();
  optimizer.decoupled = call.flag();
  optimizer.max_norm = call.number();
  optimizer.beta1 = call.number();
  optimizer.beta2 = call.number();
  optimizer.schedule.step = call.optional_tensor();
  optimizer.schedule.rounding_seed = call.optional_tensor();
  optimizer.first = state(call);
  optimizer.second = state(call);
  optimizer.row_steps = state(call);
  update_tables(call.context(), weights, given_tables, given_bags, grad, optimizer);
}

constexpr const char* kGradient =
    "weights starts columns first_rows? ids offsets pooling# sample_weights? variable[] grad";

constexpr std::array kOperators{
    Operator{"lookup",
             "weights starts columns first_rows? ids offsets pooling# sample_weights? variable[] "
             "size# dtype#",
             forward<lookup, tables, bags, integer, result_dtype>},
    Operator{"lookup_packed",
             "weights starts columns first_rows? formats row_alignment# exponent_bits# "
             "exponent_bias# ids offsets pooling# sample_weights? variable[] size# dtype#",
             forward<lookup, packed_tables, bags, integer, result_dtype>},
    Operator{"lookup_weights_grad", kGradient, forward<lookup_weights_grad, tables, bags, tensor>},
    Operator{"lookup_tables_grad", kGradient, forward<lookup_tables_grad, tables, bags, tensor>},
    Operator{"update_tables",
             "weights starts columns first_rows? ids offsets pooling# sample_weights? variable[] "
             "grad method# learning_rate eps# weight_decay# decoupled# max_norm# beta1# beta2# "
             "step? rounding_seed? first? first_starts? second? second_starts? row_steps? "
             "row_steps_starts?",
             update},
    Operator{"quantize_rows", "rows bits# header_last#",
             forward<quantize_rows, tensor, integer, flag>},
};

}  // namespace

void register_tables(TorchLibraryOpaque* library) { register_all<kOperators>(library); }

}  // namespace sparsel::pytorch
