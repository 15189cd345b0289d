#pragma once

#include "sparsel/spmm.h"

namespace sparsel::cpu {

/// Unlike the public one, it also takes float32 values, without `order`, for a half type's rows.
decltype(sparsel::spmm) spmm;

}  // namespace sparsel::cpu
