// The dot products of each sample's features with one another, as DLRM takes them.
#pragma once

#include <optional>

#include "sparsel/context.h"

namespace sparsel {

/// out[b, i, j] = dot(x[b, i, :], x[b, j, :]), for `x` of [batch, n, width] and a floating dtype.
///
/// `pairs` is a vector of int32 or int64 positions i * n + j, in any order and with any repeats.
/// With it the result holds only those, and is [batch, pairs]. Half types are summed in float.
///
///   x [[[1, 2], [3, 4]]]  ->  [[[5, 11], [11, 25]]]; with pairs [2]  ->  [[11]]
SPARSEL_EXPORT Array interaction(Context& context, const View& x,
                                 const std::optional<View>& pairs = std::nullopt);

/// The gradient of `x`, given that of the result.
SPARSEL_EXPORT Array interaction_grad(Context& context, const View& grad, const View& x,
                                      const std::optional<View>& pairs = std::nullopt);

}  // namespace sparsel
