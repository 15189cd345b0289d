#pragma once

#include "cpu/tables/uses.h"
#include "ops/tables/slices.h"

namespace sparsel::cpu {

/// Groups the ids of a table that is not empty. The place of entry e is e times the width.
Uses group_slices(Context& context, const Shape& table, const View& ids);

}  // namespace sparsel::cpu
