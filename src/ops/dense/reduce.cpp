#include "ops/dense/reduce.h"

#include <optional>

#include "ops/checks.h"
#include "ops/dense/formulas.h"
#include "ops/dense/planning.h"
#include "ops/visit.h"

namespace sparsel::dense {
namespace {

/// Neighbouring dimensions that are all reduced, or all kept, as one.
struct Runs {
  Runs(const Shape& shape, Axes axes) {
    for (int dim = 0; dim < shape.rank(); ++dim) {
      if (shape[dim] == 1) continue;
      if (count == 0 || reduced[count - 1] != axes[dim]) sizes[count++] = 1;
      reduced[count - 1] = axes[dim];
      sizes[count - 1] *= shape[dim];
    }
  }

  int longest_reduced() const {
    int longest = -1;
    for (int run = 0; run < count; ++run) {
      if (reduced[run] && (longest < 0 || sizes[run] > sizes[longest])) longest = run;
    }
    return longest;
  }

  int count = 0;
  Strides sizes{};
  Axes reduced;
};

/// A plan that has yet to be given its result.
ReducePlan plan_along(Reduction reduction, const View& x, std::span<const int64_t> sizes,
                      int axis) {
  return {.reduction = reduction == Reduction::kMean ? Reduction::kSum : reduction,
          .arithmetic = arithmetic_of(x.dtype()),
          .outer = Shape(sizes.first(axis)).elements(),
          .length = sizes[axis],
          .inner = Shape(sizes.subspan(axis + 1)).elements(),
          .divisor = 1,
          .locates = false,
          .x = {x.data(), x.dtype()},
          .out = {}};
}

double of_nothing(Reduction reduction, DType dtype) {
  const Function combiner = combiner_of(reduction);
  if (arithmetic_of(dtype) != Arithmetic::kInt64) {
    return reduction == Reduction::kMean ? NAN : neutral_of<double>(combiner);
  }
  return visit_dtype<int64_t, int32_t, int16_t, int8_t, uint8_t, bool>(
      dtype, [&]<class T>(T) { return static_cast<double>(neutral_of<T>(combiner)); });
}

void check_result(const View& x, Axes axes, const View& out) {
  Strides kept{};
  for (int dim = 0; dim < x.shape().rank(); ++dim) kept[dim] = axes[dim] ? 1 : x.shape()[dim];
  const int64_t elements = Shape(std::span(kept).first(x.shape().rank())).elements();
  require(out.size() == elements, "out must have ", elements, " elements, but has shape ",
          out.shape());
}

}  // namespace

void reduce(Context& context, Reduction reduction, const View& x, Axes axes,
            const MutableView& out) {
  run_operator("reduce", [&] {
    require((axes >> x.shape().rank()).none(), "an axis is outside shape ", x.shape());
    check_result(x, axes, out);
    if (x.size() == 0) {
      return map(context, {Function::kConstant, of_nothing(reduction, x.dtype())}, {}, out);
    }
    if (x.size() == out.size()) {
      return map(context, Function::kIdentity, {reshaped(x, out.shape())}, out);
    }
    // The longest run goes first, which leaves the least for the others.
    Runs runs(x.shape(), axes);
    std::optional<Array> partial;
    while (true) {
      const int run = runs.longest_reduced();
      ReducePlan plan = plan_along(reduction, partial ? *partial : x,
                                   std::span(runs.sizes).first(runs.count), run);
      runs.reduced[run] = false;
      runs.sizes[run] = 1;
      if (runs.reduced.none()) {
        if (reduction == Reduction::kMean) plan.divisor = x.size() / out.size();
        plan.out = {out.mutable_data(), out.dtype()};
        return run_reduce(context, plan);
      }
      Array next = context.allocate(dtype_of(plan.arithmetic), {plan.outer, plan.inner});
      plan.out = {next.mutable_data(), next.dtype()};
      run_reduce(context, plan);
      partial = std::move(next);
    }
  });
}

void locate(Context& context, Reduction extreme, const View& x, int axis, const MutableView& out) {
  run_operator("locate", [&] {
    require(extreme == Reduction::kMaximum || extreme == Reduction::kMinimum,
            "only a maximum and a minimum have a position");
    require(axis >= 0 && axis < x.shape().rank(), "axis ", axis, " is outside shape ", x.shape());
    require(x.shape()[axis] > 0, "axis ", axis, " of shape ", x.shape(), " is empty");
    check_dtype("out", out, kIndexDTypes);
    check_countable("out", out.dtype(), x.shape()[axis]);
    check_result(x, Axes().set(axis), out);
    if (out.size() == 0) return;
    ReducePlan plan = plan_along(extreme, x, x.shape().sizes(), axis);
    plan.locates = true;
    plan.out = {out.mutable_data(), out.dtype()};
    run_reduce(context, plan);
  });
}

}  // namespace sparsel::dense
