// The BLAS multiplies, and a map adds the bias and applies the activation.
#include "gpu/backend.h"
#include "gpu/blas.h"
#include "gpu/dense/steps.h"
#include "ops/dense/planning.h"

namespace sparsel::gpu {
namespace {

/// Read column by column, a row-major matrix is its transpose. So the BLAS gets b times a.
void run_blas(Call& call, const dense::ProductPlan& plan, const dense::Target& out) {
  constexpr int64_t kMostProducts = 65535;  // Some libraries make them a dimension of a grid.
  const int bytes = size_of(plan.dtype);
  for (int64_t done = 0; done < plan.count; done += kMostProducts) {
    const int64_t skipped_bytes = done * plan.m * plan.n * size_of(out.dtype);
    blas::multiply({.dtype = plan.dtype,
                    .count = static_cast<int>(std::min(plan.count - done, kMostProducts)),
                    .m = plan.n,
                    .n = plan.m,
                    .k = plan.k,
                    .a = {static_cast<const char*>(plan.b) + done * plan.b_step * bytes,
                          plan.transpose_b ? plan.k : plan.n, plan.b_step, plan.transpose_b},
                    .b = {static_cast<const char*>(plan.a) + done * plan.a_step * bytes,
                          plan.transpose_a ? plan.m : plan.k, plan.a_step, plan.transpose_a},
                    .out_dtype = out.dtype,
                    .out = static_cast<char*>(out.data) + skipped_bytes},
                   call.stream());
  }
}

}  // namespace

void multiply_matrices(Call& call, const dense::ProductPlan& plan) {
  const int64_t rows = plan.count * plan.m;
  const bool is_plain =
      plan.bias == nullptr && plan.activation.function == dense::Function::kIdentity;
  const dense::Target out{plan.out, plan.dtype};
  if (is_plain && (size_of(plan.dtype) > 2 || blas::rounds_to(plan.dtype))) {
    return run_blas(call, plan, out);
  }

  // A half type is rounded once, at the very end.
  std::optional<Array> wide;
  if (size_of(plan.dtype) == 2) wide = call.context().allocate(DType::kFloat32, {rows, plan.n});
  const dense::Target sums = wide ? dense::Target{wide->mutable_data(), DType::kFloat32} : out;
  run_blas(call, plan, sums);
  map_elements(call, {.formula = plan.activation,
                      .arithmetic = dense::arithmetic_of(plan.dtype),
                      .nest = {2, {rows, plan.n}, rows * plan.n},
                      .arity = plan.bias != nullptr ? 2 : 1,
                      .operands = {{{sums.data, sums.dtype}, {plan.bias, plan.dtype}}},
                      .strides = {{{plan.n, 1}, {0, 1}}},
                      .out = out});
}

const Provides<dense::run_product, multiply_matrices> kMultiplyMatrices;

}  // namespace sparsel::gpu
