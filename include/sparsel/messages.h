// Messages along edges: an elementwise formula over gathered rows, which is reduced or summed
// without being written out.
#pragma once

#include <vector>

#include "sparsel/context.h"
#include "sparsel/reduce.h"

namespace sparsel {

/// What a step makes of the values a and b and its number p.
enum class Operation : uint8_t {
  kAdd,       ///< a + b
  kSubtract,  ///< a - b
  kMultiply,  ///< a * b
  kDivide,    ///< a / b
  kScale,     ///< a * p
  kShift,     ///< a + p
  kEqual,     ///< 1 where a is b, else 0
  kAbove,     ///< 0 where a <= 0, else b
  kBelow,     ///< 0 where a > 0, else b
  kLeak,      ///< b where a > 0, else p * b
  kExp,       ///< Of a, as are those that follow.
  kExpm1,
  kSigmoid,
  kTanh,
  kErf,
  kSoftplus,
};

/// Values are numbered: first the tables, then the results of the steps.
struct Step {
  Operation operation;
  int64_t a;
  int64_t b;
  double number = 0;
};

/// A row of `width` elements for each of `entries` entries. It is the last of the values.
struct Messages {
  static constexpr int kMaxTables = 16;
  static constexpr int kMaxSteps = 48;

  // Which row of a table entry e reads. A number i >= 0 stands for row ids[i][e].
  static constexpr int64_t kOwnRow = -1;      ///< Row e.
  static constexpr int64_t kFirstRow = -2;    ///< Row 0.
  static constexpr int64_t kSegmentRow = -3;  ///< That of its segment, in reduce_messages.

  /// Matrices, all of float32 or all of float64. The width of each divides `width`, and each of its
  /// elements stands for that many neighbours, as a factor for each head does.
  std::vector<View> tables;
  /// One for each table.
  std::vector<int64_t> reads;
  /// Vectors of int32, with an id for each entry.
  std::vector<View> ids;
  std::vector<Step> steps;
  int64_t entries = 0;
  int64_t width = 1;
};

/// out[s] = the sum, min or max of the messages ptr[s] to ptr[s + 1] - 1.
///
///   ptr [0, 2], tables [[1, 2], [3, 4]] by ids [1, 1] and [[10], [1]] by kOwnRow,
///   step {kMultiply, 0, 1}  ->  sum [[33, 44]]
SPARSEL_EXPORT Array reduce_messages(Context& context, const View& ptr, const Messages& messages,
                                     Reduce reduce);

/// The messages as [entries, heads], where each element is the sum of width / heads neighbours.
SPARSEL_EXPORT Array write_messages(Context& context, const Messages& messages, int64_t heads);

}  // namespace sparsel
