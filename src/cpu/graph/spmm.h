#pragma once

#include "sparsel/spmm.h"

namespace sparsel::cpu {

/// Unlike the public one, it also takes float32 values, without `order`, for a half type's rows.
decltype(sparsel::spmm) spmm;
decltype(sparsel::spmm_with_arg) spmm_with_arg;

/// Folds the partial results of a long row, in block order, into the first, and stores that.
void combine_blocks(DType dtype, Reduce reduce, int64_t length, int64_t width, void* partials,
                    void* out, int64_t* partial_args = nullptr, int64_t* arg = nullptr);

}  // namespace sparsel::cpu
