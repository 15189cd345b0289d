#pragma once

#include "gpu/call.h"
#include "sparsel/coalesce.h"

namespace sparsel::gpu {

CooArrays sort_coo(Call& call, const Coo& entries, const Carry& carry, int64_t m, int64_t n);
Groups group_coo(Call& call, const Coo& entries, const Carry& carry, int64_t m, int64_t n);

}  // namespace sparsel::gpu
