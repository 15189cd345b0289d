#include "ops/dense/map.h"

#include "ops/dense/formulas.h"
#include "ops/dense/planning.h"

namespace sparsel::dense {
namespace {

void check_arity(Function function, int64_t given) {
  if (function == Function::kSum) {
    require(given >= 1 && given <= kMaxOperands, "a sum takes 1 to ", kMaxOperands,
            " operands, but has ", given);
  } else {
    require(given == arity_of(function), "this function takes ", arity_of(function),
            " operands, but has ", given);
  }
}

Arithmetic common_arithmetic(std::span<const View> operands) {
  Arithmetic common = Arithmetic::kInt64;
  for (const View& operand : operands) {
    const Arithmetic own = arithmetic_of(operand.dtype());
    if (own == Arithmetic::kDouble || common == Arithmetic::kInt64) common = own;
  }
  return common;
}

bool suits_integers(const Formula& formula) {
  if (formula.function != Function::kAffine) return takes_integers(formula.function);
  return formula.alpha == ::floor(formula.alpha) && formula.beta == ::floor(formula.beta);
}

}  // namespace

Shape broadcast_shape(std::span<const View> operands) {
  Strides sizes{};
  int rank = 0;
  for (const View& operand : operands) {
    if (broadcast_into(sizes, rank, operand.shape().sizes())) continue;
    std::string shapes;
    for (const View& each : operands) shapes += joined(shapes.empty() ? "" : " and ", each.shape());
    fail("shapes ", shapes, " do not broadcast");
  }
  return Shape(std::span(sizes).last(rank));
}

void map(Context& context, const Formula& formula, std::span<const View> operands,
         const MutableView& out) {
  run_operator("map", [&] {
    check_arity(formula.function, std::ssize(operands));
    const int arity = static_cast<int>(operands.size());
    MapPlan plan{
        .formula = formula.function == Function::kSum && arity == 1 ? Function::kIdentity : formula,
        .arithmetic = arity == 0 ? arithmetic_of(out.dtype()) : common_arithmetic(operands),
        .nest = {},
        .arity = arity,
        .operands = {},
        .strides = {},
        .out = {out.mutable_data(), out.dtype()}};
    if (plan.arithmetic == Arithmetic::kInt64 && !suits_integers(formula)) {
      fail("this function needs a floating dtype, but has ", operands[0].dtype());
    }
    for (int at = 0; at < arity; ++at) {
      const Shape& shape = operands[at].shape();
      require(broadcast_strides(shape.sizes(), out.shape().sizes(), plan.strides[at]), "shape ",
              shape, " does not broadcast to ", out.shape());
      plan.operands[at] = {operands[at].data(), operands[at].dtype()};
    }
    if (out.size() == 0) return;
    plan.nest = shallowest_nest(out.shape().sizes(), std::span(plan.strides).first(arity));
    run_map(context, plan);
  });
}

}  // namespace sparsel::dense
