// A thread computes one element, or four if every row is made of whole, aligned fours.
#include "gpu/backend.h"
#include "gpu/dense/nest.h"
#include "gpu/dense/steps.h"
#include "gpu/dense/values.h"

namespace sparsel::gpu {
namespace {

using dense::Function;
using dense::kMaxOperands;

/// Calls visitor(FunctionTag<function>{}), after a binary search in [First, End).
template <int First = 0, int End = dense::kFunctionCount, class Visitor>
SPARSEL_DEVICE void find_function(Function function, const Visitor& visitor) {
  constexpr int kMiddle = (First + End) / 2;
  if constexpr (First + 1 == End) {
    visitor(dense::FunctionTag<static_cast<Function>(First)>{});
  } else if (static_cast<int>(function) < kMiddle) {
    find_function<First, kMiddle>(function, visitor);
  } else {
    find_function<kMiddle, End>(function, visitor);
  }
}

template <class Scalar, int Size>
struct MapElements {
  using Mine = Values<Scalar, Size>;

  SPARSEL_DEVICE void operator()(int64_t thread) const {
    const int64_t position = first + thread;
    const auto offsets = walker.offsets_of(position);
    Elements::Fetched<Size> fetched[kMaxOperands]{};
    SPARSEL_UNROLL
    for (int i = 0; i < kMaxOperands; ++i) {
      if (i < arity && !repeats(i)) fetched[i] = operands[i].template fetch<Size>(offsets[i]);
    }
    Mine values[kMaxOperands]{};
    SPARSEL_UNROLL
    for (int i = 0; i < kMaxOperands; ++i) {
      if (i >= arity) continue;
      values[i] = repeats(i) ? Mine::all(operands[i].template read<Scalar, 1>(offsets[i])[0])
                             : operands[i].template decode<Scalar, Size>(fetched[i]);
    }
    out.write(position * Size, evaluate(values));
  }

  SPARSEL_DEVICE bool repeats(int operand) const { return Size > 1 && is_repeated[operand]; }

  SPARSEL_DEVICE Mine evaluate(const Mine (&values)[kMaxOperands]) const {
    Mine result = values[0];
    SPARSEL_UNROLL
    for (int i = 1; i < kMaxOperands; ++i) {
      if (adds_operands && i < arity) combine(Function::kSum, result, values[i]);
    }
    find_function(function, [&](auto tag) {
      constexpr Function kFunction = decltype(tag)::value;
      if constexpr (!std::is_integral_v<Scalar> || dense::takes_integers(kFunction)) {
        SPARSEL_UNROLL
        for (int i = 0; i < Size; ++i) {
          result[i] = dense::evaluate<kFunction, dense::ScalarMath<Scalar>>(
              {result[i], values[1][i], values[2][i], values[3][i], alpha, beta});
        }
      }
    });
    return result;
  }

  Function function;
  Scalar alpha;
  Scalar beta;
  int arity;
  bool adds_operands;  // Before a function of one operand.
  int64_t first;
  Elements out;
  Elements operands[kMaxOperands]{};
  bool is_repeated[kMaxOperands]{};  // Along a row.
  NestWalker<kMaxOperands> walker{};
};

template <class Scalar>
Scalar parameter_as(double parameter) {
  if constexpr (std::is_integral_v<Scalar>) return dense::to_int64(parameter);
  return static_cast<Scalar>(parameter);
}

/// Computes the result from element `first` on, as far as that is made of whole Values.
template <class Scalar, int Size>
void map_from(Call& call, const dense::MapPlan& plan, int64_t first, Values<Scalar, Size>) {
  const Function function =
      plan.formula.function == Function::kSum ? Function::kIdentity : plan.formula.function;
  MapElements<Scalar, Size> body{.function = function,
                                 .alpha = parameter_as<Scalar>(plan.formula.alpha),
                                 .beta = parameter_as<Scalar>(plan.formula.beta),
                                 .arity = plan.arity,
                                 .adds_operands = dense::arity_of(function) == 1,
                                 .first = first,
                                 .out = {plan.out.data, plan.out.dtype}};
  const int last = plan.nest.rank - 1;
  for (int i = 0; i < plan.arity; ++i) {
    body.operands[i] = {plan.operands[i].data, plan.operands[i].dtype};
    body.is_repeated[i] = plan.strides[i][last] == 0;
  }
  for (int dim = last; dim >= 0; --dim) {
    const int step = dim == last ? Size : 1;
    NestWalker<kMaxOperands>::Offsets strides{};
    for (int i = 0; i < plan.arity; ++i) strides[i] = plan.strides[i][dim] * step;
    body.walker.add_dimension(plan.nest.sizes[dim] / step, strides);
  }
  for_each(call, body.walker.count() - first, body);
}

bool suits_wide_form(const dense::MapPlan& plan) {
  const int last = plan.nest.rank - 1;
  const int64_t width = plan.nest.sizes[last];
  bool suits = plan.arithmetic == dense::Arithmetic::kFloat && width >= kWideSize &&
               (last == 0 || width % kWideSize == 0) &&
               Elements(plan.out.data, plan.out.dtype).is_wide();
  for (int i = 0; i < plan.arity; ++i) {
    if (plan.strides[i][last] == 0) continue;
    suits = suits && Elements(plan.operands[i].data, plan.operands[i].dtype).is_wide();
  }
  return suits;
}

}  // namespace

void map_elements(Call& call, const dense::MapPlan& plan) {
  int64_t done = 0;
  if (suits_wide_form(plan)) {
    map_from(call, plan, 0, Values<float, kWideSize>{});
    done = plan.nest.elements / kWideSize * kWideSize;
  }
  if (done == plan.nest.elements) return;
  visit_form(plan.arithmetic, false, [&](auto form) { map_from(call, plan, done, form); });
}

const Provides<dense::run_map, map_elements> kMapElements;

}  // namespace sparsel::gpu
