// One pass over entries that finds the range of their ids and whether they are sorted.
#pragma once

#include "cpu/simd_kernels.h"
#include "sparsel/convert.h"

namespace sparsel::cpu {

struct Survey {
  IdRange rows;
  IdRange cols;
  Order order;
};

/// `row` may be null.
Survey survey_entries(Context& context, const View* row, const View& col);

}  // namespace sparsel::cpu
