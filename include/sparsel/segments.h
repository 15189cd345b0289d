// Gather-and-reduce for entries that name their segment, as TensorFlow's operators give them.
//
// Ids are int32 or int64, each array on its own. Dense operands are [rows, ...] of a floating
// dtype; half types are summed in float. Entries, rows and segments number fewer than 2^31.
#pragma once

#include <optional>

#include "sparsel/context.h"

namespace sparsel {

/// What the sum of a segment's n rows is divided by: 1, n, or the square root of n.
enum class Combiner : uint8_t { kSum, kMean, kSqrtN };

/// Entry e puts row ids[e] into segment segment_ids[e]. Both are vectors of one length.
struct SegmentEntries {
  View ids;
  View segment_ids;
  Combiner combiner = Combiner::kSum;
  /// A factor for each entry, in the dtype of the rows. Only with kSum.
  std::optional<View> weights = std::nullopt;
};

/// Combines the rows of `data` in each of `segments`. segment_ids must ascend. Empty ones give 0.
///
///   data [[1], [2]], ids [0, 1, 1], segment_ids [0, 0, 2], 3 segments  ->  sum [[3], [0], [2]]
SPARSEL_EXPORT Array sparse_segment_reduce(Context& context, const View& data,
                                           const SegmentEntries& entries, int64_t segments);

/// Its gradient for a `data` of `rows` rows. Here segment_ids may come in any order.
SPARSEL_EXPORT Array sparse_segment_grad(Context& context, const View& grad,
                                         const SegmentEntries& entries, int64_t rows);

struct SparseRows {
  Array values;
  /// Ascending, distinct, and of the dtype of the entries' ids.
  Array ids;
};

/// The same, but only the rows that some entry names, and without weights. Memory does not grow
/// with `rows`.
SPARSEL_EXPORT SparseRows sparse_segment_grad_rows(Context& context, const View& grad,
                                                   const SegmentEntries& entries, int64_t rows);

/// out[s] = the sum of data[e] over the e with segment_ids[e] = s. A negative id drops its entry.
/// The shape of `segment_ids` is the start of that of `data`, and the result is [segments, rest].
///
///   data [1, 2, 4], segment_ids [1, -1, 1], 2 segments  ->  [0, 5]
SPARSEL_EXPORT Array unsorted_segment_sum(Context& context, const View& data,
                                          const View& segment_ids, int64_t segments);

/// A matrix of `rows` by `columns` whose entry e is value[e] at (indices[e, 0], indices[e, 1]).
/// Entries come in any order, and duplicates add up.
struct CooMatrix {
  View indices;
  View value;
  int64_t rows;
  int64_t columns;
};

/// The product of `matrix` and the 2-D `dense`, either of which may be transposed first. It is
/// fastest if the rows of the left factor come in order.
SPARSEL_EXPORT Array spmm_coo(Context& context, const CooMatrix& matrix, const View& dense,
                              bool transpose_matrix = false, bool transpose_dense = false);

}  // namespace sparsel
