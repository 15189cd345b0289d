// Min and max of rows that name their segment, with the rows that won.
#pragma once

#include "sparsel/spmm.h"

namespace sparsel {

/// For each s below `count`, the min or max of the table[e] with ids[e] = s, as spmm_with_arg gives
/// them. `table` is a matrix of any dtype but bool, and `ids` are int32 or int64, in any order.
///
///   ids [1, 1, 1], table [[3], [7], [7]], count 2, max  ->  out [[0], [7]], arg [[3], [1]]
SPARSEL_EXPORT Extremes extremes_by_ids(Context& context, const View& ids, const View& table,
                                        int64_t count, Reduce reduce);

/// The gradient of that: a matrix of `rows` rows with grad[s, c] in row arg[s, c] of column c, and
/// zeros elsewhere. An `arg` of `rows` stands for none, and the others of a column must differ.
SPARSEL_EXPORT Array place_winners(Context& context, const View& arg, const View& grad,
                                   int64_t rows);

}  // namespace sparsel
