// Entries in segments, and their reduction.
#pragma once

#include <optional>

#include "sparsel/context.h"
#include "sparsel/reduce.h"

namespace sparsel {

/// What the `index` of Segments holds.
enum class Grouping : uint8_t {
  kPointers,      ///< Segment i holds the entries index[i] to index[i + 1] - 1.
  kSortedIds,     ///< Entry e is in segment index[e], and these ascend.
  kIds,           ///< The same in any order.
  kIdsOrNone,     ///< Likewise, but a negative id leaves its entry out. There is no `value`.
  kPairs,         ///< Row e is entry e's segment and its `col`, in any order.
  kSwappedPairs,  ///< Row e is its `col` and its segment.
};

/// Entries that each put a weighted row of a dense operand into a segment. Each index array may be
/// int32 or int64. Without pointers, entries, rows and segments number fewer than 2^31.
struct Segments {
  View index;

  /// The row that each entry reads. If absent, entry e reads row e.
  std::optional<View> col = std::nullopt;

  /// The weight of each entry, in the dtype of the dense operand. If absent, all are 1.
  std::optional<View> value = std::nullopt;

  /// If present, entry e has weight value[order[e]]. A transposed pattern reads its values so. Only
  /// with pointers.
  std::optional<View> order = std::nullopt;

  Grouping grouping = Grouping::kPointers;

  /// How many segments there are, unless pointers tell.
  int64_t count = 0;

  int64_t rows() const { return grouping == Grouping::kPointers ? index.size() - 1 : count; }
};

/// out[s] = reduction over the entries e of segment s of value[e] * data[col[e]].
///
/// `data` is [rows, ...] of any dtype but bool. Without `col`, ids may have the shape of any of its
/// first dimensions. kSqrtN needs sorted ids, floats and no `value`.
///
///   index [1, -1, 1], kIdsOrNone, count 2, data [1, 2, 4]  ->  sum [0, 5], product [1, 4]
SPARSEL_EXPORT Array segment_reduce(Context& context, const Segments& segments, const View& data,
                                    Reduce reduce);

/// The gradient of its sum, mean or kSqrtN, for a floating `data` of `rows` rows. It takes ids in
/// any order and `col`, and only for a sum a `value`. The segments are the rows of `grad`.
SPARSEL_EXPORT Array segment_grad(Context& context, const Segments& segments, const View& grad,
                                  Reduce reduce, int64_t rows);

struct SparseRows {
  Array values;
  /// Ascending, distinct, and of the dtype of `col`.
  Array ids;
};

/// The same, but only the rows that some entry names, and without `value`. Memory does not grow
/// with `rows`.
SPARSEL_EXPORT SparseRows segment_grad_rows(Context& context, const Segments& segments,
                                            const View& grad, Reduce reduce, int64_t rows);

}  // namespace sparsel
