#pragma once

#include "gpu/call.h"
#include "sparsel/spmm.h"

namespace sparsel::gpu {

/// spmm for pointers that the back end has made, which may end before the entries do. The rows of a
/// half type may have float weights.
Array reduce_groups(Call& call, const Segments& groups, const View& mat, Reduce reduce);

/// The sums of terms[order[ptr[i]:ptr[i + 1]]], in the given shape.
Array sum_runs(Call& call, const View& ptr, const std::optional<View>& order, const View& terms,
               const Shape& shape);

}  // namespace sparsel::gpu
