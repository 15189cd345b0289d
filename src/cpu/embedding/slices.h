// The operators of ops/slices.h, after their dtypes and shapes are checked.
#pragma once

#include "ops/slices.h"

namespace sparsel::cpu {

Array take_rows(Context& context, const View& table, const View& ids, const Shape& shape);
void apply_slices(Context& context, std::span<const MutableView> variables, const View& ids,
                  const View& values, const SliceRule& rule);

}  // namespace sparsel::cpu
