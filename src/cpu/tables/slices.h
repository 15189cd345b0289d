// The operators of ops/slices.h, after their dtypes and shapes are checked.
#pragma once

#include "cpu/tables/uses.h"
#include "ops/tables/slices.h"

namespace sparsel::cpu {

/// Groups the ids of a table that is not empty. The place of entry e is e times the width.
Uses group_slices(Context& context, const Shape& table, const View& ids);

void apply_slices(Context& context, std::span<const MutableView> variables, const View& ids,
                  const View& values, const SliceRule& rule);

}  // namespace sparsel::cpu
