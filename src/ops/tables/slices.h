// Reading and training some rows of one table, with the arithmetic of Keras. A gradient is a list
// of slices: row i of `values` belongs to row ids[i] of the table, and ids may repeat.
//
// Private to the front ends. Ids are int32 or int64.
#pragma once

#include <span>

#include "sparsel/context.h"

namespace sparsel {

/// out[i, ...] = table[ids[i], ...], bit for bit. `ids` may have any shape, and `table` any dtype.
SPARSEL_EXPORT Array take_rows(Context& context, const View& table, const View& ids);

/// With g the sum of a row's slices, and s the sum of their squares, which is not the square of g:
enum class SliceMethod : uint8_t {
  /// w -= rate * g
  kSgd,
  /// a += s; w -= rate * g / sqrt(a + epsilon)
  kAdagrad,
  /// In every row, v = kept * v + square_gain * s. Then w -= rate * g / sqrt(v + epsilon).
  kRmsprop,
  /// In every row, m += mean_gain * (g - m); v += square_gain * (s - v);
  /// w -= rate * m / (sqrt(v) + epsilon). A slice with a negative id is left out.
  kAdam,
};

struct SliceRule {
  SliceMethod method;
  float rate;
  float epsilon = 0;
  float mean_gain = 0;
  float square_gain = 0;
  float kept = 0;
};

/// `variables` are w and then the method's state in the order above: distinct float32 matrices of
/// one shape. Each element is visited at most once, and working memory grows only with the ids.
SPARSEL_EXPORT void apply_slices(Context& context, std::span<const MutableView> variables,
                                 const View& ids, const View& values, const SliceRule& rule);

/// The same for kRmsprop and kAdam with a dense gradient g, of the variables' shape, and s = g * g.
/// The scalar `rate` takes the place of the rule's, so that nothing waits for a device.
SPARSEL_EXPORT void apply_gradient(Context& context, std::span<const MutableView> variables,
                                   const View& gradient, const View& rate, const SliceRule& rule);

}  // namespace sparsel
