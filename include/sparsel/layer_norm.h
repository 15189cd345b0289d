// Layer normalization over the last dimension, and its gradient.
#pragma once

#include "sparsel/context.h"

namespace sparsel {

/// (x - mean) / sqrt(variance + epsilon) * gamma + beta, with the mean and the biased variance of
/// each row.
///
/// `x` is [..., width] of a floating dtype; `gamma` and `beta` are [width] of the same. Half types
/// are computed in float. The variance is that of the centred row, so a large mean does no harm.
///
///   x [[1, 3]], gamma [1, 2], beta [0, 10], epsilon 0  ->  [[-1, 12]]
SPARSEL_EXPORT Array layer_norm(Context& context, const View& x, const View& gamma,
                                const View& beta, double epsilon);

struct LayerNormGrads {
  Array x;
  Array gamma;
  Array beta;
};

/// `grad` is that of the result. The statistics are computed again, while each row is in the cache.
SPARSEL_EXPORT LayerNormGrads layer_norm_grad(Context& context, const View& grad, const View& x,
                                              const View& gamma, double epsilon);

}  // namespace sparsel
