// Lookups in many embedding tables at once, their gradients, and fused optimizers.
//
// A feature is one kind of input, such as "items seen". It reads one table, which other features
// may share. Indices and metadata are int32 or int64, each on its own.
#pragma once

#include <optional>

#include "sparsel/context.h"

namespace sparsel {

/// How a row is stored. Rows of codes start with a float16 scale and a float16 bias; an element is
/// scale * code + bias, and the first code lies in the lowest bits. The numbers are FBGEMM's.
enum class RowFormat : uint8_t { kFloat32, kFloat16, kInt8, kInt4, kInt2, kBFloat16, kFloat8 };

/// Sign, exponent and mantissa, with subnormals but no NaN or infinity.
struct Float8Format {
  int64_t exponent_bits = 4;
  int64_t exponent_bias = 7;
};

/// Describes tables that are stored as bytes.
struct Packing {
  /// uint8 [features]: the RowFormat of each feature's table.
  View formats;
  /// A row is padded to a multiple of this many bytes.
  int64_t row_alignment = 1;
  Float8Format float8 = {};
};

struct Tables {
  /// All tables, 1-D: float32, float16 or bfloat16, or uint8 with `packing`.
  View weights;
  /// [features]: where in `weights` each feature's table starts. Equal starts share a table.
  View starts;
  /// [features + 1]: the running sum of the features' widths.
  View columns;
  /// [features + 1]: the number of rows before each feature's table, then that of all rows. Without
  /// it, a table has as many rows as fit before the next one.
  std::optional<View> first_rows = std::nullopt;
  std::optional<Packing> packing = std::nullopt;
};

enum class Pooling : uint8_t { kSum, kMean, kNone };

/// For batches whose size differs from one feature, and from one rank, to the next.
struct VariableSizes {
  /// [features + 1]: the first bag of each feature.
  View first_bags;
  /// [features, ranks + 1]: the first bag of each rank, counted within the feature.
  View rank_bags;
  /// [ranks * features + 1]: the running sum of bags times width, rank by rank.
  View out_starts;
};

/// Bag i holds ids[offsets[i]] to ids[offsets[i + 1] - 1]. Each feature's bags lie together, and
/// without `variable` each feature has as many. Id -1 is a pruned row: it reads as zeros, is never
/// updated, and counts in a mean.
struct Bags {
  View ids;
  View offsets;
  Pooling pooling = Pooling::kSum;
  /// float32, one for each id.
  std::optional<View> weights = std::nullopt;
  std::optional<VariableSizes> variable = std::nullopt;
};

/// Reduces the rows of each bag, in float32. An empty bag gives zeros.
///
/// The result is [bags of a feature, size], where `size` is the sum of the widths. With kNone it is
/// [ids, size], and every width must be `size`. For a variable batch it is [size]. The caller gives
/// `size` so that no back end has to read the metadata on the host; a wrong one is an error.
SPARSEL_EXPORT Array lookup(Context& context, const Tables& tables, const Bags& bags, int64_t size,
                            DType dtype = DType::kFloat32);

// In what follows, `grad` is the float32 gradient of the lookup's result.

/// The gradient of bags.weights.
SPARSEL_EXPORT Array lookup_weights_grad(Context& context, const Tables& tables, const Bags& bags,
                                         const View& grad);

/// The dense gradient of tables.weights, which must not be packed.
SPARSEL_EXPORT Array lookup_tables_grad(Context& context, const Tables& tables, const Bags& bags,
                                        const View& grad);

/// With g the sum of a row's gradients in the batch, and lr the learning rate:
enum class Method : uint8_t {
  /// w -= lr * g
  kSgd,
  /// first += g^2; w -= lr * g / (sqrt(first) + eps)
  kAdagrad,
  /// first += mean(h^2), one number for the row; w -= lr * h / (sqrt(first) + eps). Here h is g,
  /// plus weight_decay * w unless the decay is decoupled. Then w is scaled down to max_norm.
  kRowwiseAdagrad,
  /// `first` and `second` are the moments, and decay is always decoupled.
  kAdam,
};

/// One float32 array of an optimizer's state, laid out like the tables.
struct OptimizerState {
  MutableView values;
  /// [features]: where in `values` each feature's table starts.
  View starts;
};

/// Settings that change from step to step, each one element in the back end's memory. A GPU then
/// need not be waited for, and a captured graph reads them anew.
struct Schedule {
  std::optional<View> learning_rate = std::nullopt;  ///< float32
  std::optional<View> step = std::nullopt;           ///< int64
  std::optional<View> rounding_seed = std::nullopt;  ///< int64
  /// int64. It makes the step one more than this, and counts it unless the update is refused.
  std::optional<MutableView> steps_taken = std::nullopt;
};

struct Optimizer {
  Method method = Method::kSgd;
  double learning_rate = 0.01;
  double eps = 1e-8;
  double weight_decay = 0;
  /// Whether decay is w -= lr * weight_decay * w, apart from the gradient.
  bool decoupled = false;
  /// 0 for no limit.
  double max_norm = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  /// Counts from 1. Adam's bias correction and the rounding depend on it.
  int64_t step = 1;
  /// With a seed, half-precision tables are rounded stochastically; without, to nearest.
  std::optional<int64_t> rounding_seed = std::nullopt;
  std::optional<OptimizerState> first = std::nullopt;
  std::optional<OptimizerState> second = std::nullopt;
  /// Adam counts each row's updates here, if given, and corrects by that count instead of `step`.
  std::optional<OptimizerState> row_steps = std::nullopt;
  /// Whatever it gives replaces the setting of the same name.
  Schedule schedule = {};
};

/// Updates each row that the bags refer to, and its state, once. `weights` is tables.weights, which
/// must not be packed. Working memory grows with the ids, not with the tables.
SPARSEL_EXPORT void update_tables(Context& context, const MutableView& weights,
                                  const Tables& tables, const Bags& bags, const View& grad,
                                  const Optimizer& optimizer);

/// Turns each row of a float32, float16 or bfloat16 matrix into codes of 8, 4 or 2 bits, as
/// RowFormat describes. With `header_last`, scale and bias follow the codes instead. NaN gets the
/// code of the row's least number. A row without numbers, or with some beyond float16's range, gets
/// a scale or a bias that is not finite.
SPARSEL_EXPORT Array quantize_rows(Context& context, const View& rows, int64_t bits,
                                   bool header_last = false);

}  // namespace sparsel
