// From the lengths of bags to their offsets.
#pragma once

#include "gpu/indices.h"

namespace sparsel::gpu {

/// What the sum of some lengths must be. The sentence of `check` gets the sum, then `bound`.
struct SumRule {
  Check check;
  int64_t bound;
  bool is_exact;  // Or else it may be less.
};

struct LengthChecks {
  Check negative;
  Check overflow;
  SumRule sum;
};

/// The int64 offset of every `stride`th bag, and the sum of all lengths. `stride` divides their
/// number. A negative length counts as 0.
Array offsets_of(Call& call, const View& lengths, const LengthChecks& checks, int64_t stride = 1);

}  // namespace sparsel::gpu
