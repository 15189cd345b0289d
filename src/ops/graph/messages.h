// Checked messages as plain data, and the formula of each operation, for every back end.
#pragma once

#include "ops/dense/formulas.h"
#include "sparsel/messages.h"

namespace sparsel {

struct MessagePlan {
  struct Table {
    const void* data;
    const int32_t* ids;  // Null unless `read` is at least 0.
    int64_t read;
    int64_t rows;
    int64_t width;
    int64_t span;  // The columns of a message that each element stands for.
  };

  Table tables[Messages::kMaxTables];
  Step steps[Messages::kMaxSteps];
  int table_count;
  int step_count;
  int64_t entries;
  int64_t width;
};

SPARSEL_EXPORT MessagePlan plan_of(const Messages& messages);

/// Calls use(function), where function(a, b) is the step's formula. A loop in `use` has no branch.
template <class Math, class Use>
SPARSEL_FORMULA void visit_formula(const Step& step, const Use& use) {
  using V = typename Math::Value;
  using enum Operation;
  const auto p = static_cast<typename Math::Scalar>(step.number);
  // clang-format off
  switch (step.operation) {
    case kAdd: return use([](V a, V b) { return a + b; });
    case kSubtract: return use([](V a, V b) { return a - b; });
    case kMultiply: return use([](V a, V b) { return a * b; });
    case kDivide: return use([](V a, V b) { return a / b; });
    case kScale: return use([p](V a, V) { return a * p; });
    case kShift: return use([p](V a, V) { return a + p; });
    case kEqual: return use([](V a, V b) { return a == b ? V{} + 1 : V{}; });
    case kAbove: return use([](V a, V b) { return a <= 0 ? V{} : b; });
    case kBelow: return use([](V a, V b) { return a > 0 ? V{} : b; });
    case kLeak: return use([p](V a, V b) { return a > 0 ? b : b * p; });
    case kExp: return use([](V a, V) { return Math::exp(a); });
    case kExpm1: return use([](V a, V) { return Math::expm1(a); });
    case kSigmoid: return use([](V a, V) { return dense::formulas::sigmoid<Math>(a); });
    case kTanh: return use([](V a, V) { return Math::tanh(a); });
    case kErf: return use([](V a, V) { return Math::erf(a); });
    case kSoftplus:
      return use([](V a, V) { return (a > 0 ? a : V{}) + Math::log1p(Math::exp(-Math::abs(a))); });
  }
  // clang-format on
}

}  // namespace sparsel
