// A table's gradient as the rows that were read and the sum for each, and torch's optimizers on it.
//
// Private to the front ends. Ids and offsets are int32 or int64; all other arrays are float32.
#pragma once

#include <optional>

#include "sparsel/context.h"

namespace sparsel {

struct RowSums {
  Array rows;  ///< int64, ascending.
  Array sums;  ///< [rows, width]
};

/// Row b of `grad` is the gradient of bag b, which holds the ids from offsets[b] to before
/// offsets[b + 1], or without offsets ids[b]. The table has `count` rows. Id -1 is left out.
SPARSEL_EXPORT RowSums sum_rows(Context& context, const View& ids,
                                const std::optional<View>& offsets,
                                const std::optional<View>& weights, const View& grad,
                                int64_t count);

/// Sets the rows `cleared` to zero, and then table[rows[i]] = values[i]. Both lists are int64 and
/// ascend without repeats. The table may have any dtype.
SPARSEL_EXPORT void set_rows(Context& context, const MutableView& table, const View& cleared,
                             const View& rows, const View& values);

/// Each method takes g = sign * gradient + decay * w, and ends with w = kept * w - rate * d. The
/// states are m, v and e. What stands in brackets happens if that state is given.
enum class StepMethod : uint8_t {
  /// d = g; [m = momentum * m + gain * g; d = m, or with Nesterov g + momentum * m]
  kSgd,
  /// v += g^2; d = g / (sqrt(v) + eps)
  kAdagrad,
  /// m += gain * (g - m); v = square_kept * v + (1 - square_kept) * g^2; [e = max(e, v), and e
  /// stands for v]; d = m / (root_scale * sqrt(v) + eps)
  kAdam,
  /// v as for Adam; [e += (1 - square_kept) * (g - e), and v - e^2 stands for v];
  /// d = g / (sqrt(v) + eps); [d = m = momentum * m + d]
  kRmsprop,
};

struct StepRule {
  StepMethod method;
  /// Whether rows without a gradient step too, with one of zeros.
  bool sweeps;
  double rate;
  double sign = 1;
  double decay = 0;
  double kept = 1;
  double eps = 0;
  double momentum = 0;
  double gain = 1;
  double square_kept = 0;
  double root_scale = 1;
  bool nesterov = false;
};

/// Distinct arrays of the weights' shape.
struct StepStates {
  std::optional<MutableView> mean;     ///< m
  std::optional<MutableView> squares;  ///< v
  std::optional<MutableView> extra;    ///< e
};

/// One step, in one pass. values[i] is a gradient of row ids[i] of a matrix; ids may repeat, in any
/// order. Without ids, `values` has the weights' shape, which may be any. Subnormal numbers may
/// count as zero, unless `eps` is so small that they could matter.
SPARSEL_EXPORT void step_rows(Context& context, const MutableView& weights,
                              const StepStates& states, const std::optional<View>& ids,
                              const View& values, const StepRule& rule);

}  // namespace sparsel
