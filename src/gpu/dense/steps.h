// The dense kernels that others use as a step.
#pragma once

#include "gpu/call.h"
#include "ops/dense/plans.h"

namespace sparsel::gpu {

/// A function of one operand may be given two, and then takes their sum: a product and its bias.
void map_elements(Call& call, const dense::MapPlan& plan);
void reduce_elements(Call& call, const dense::ReducePlan& plan);
void gather_rows(Call& call, const View& table, const View& ids, const MutableView& out);

}  // namespace sparsel::gpu
