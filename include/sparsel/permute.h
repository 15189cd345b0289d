// Reorders bags of values, and blocks of columns. Ids, lengths and offsets are int32 or int64.
//
// Values and weights are copied, not interpreted. `weights` has a row for each value in a bag. A
// total is optional, and refused unless it is the number of values in the result.
#pragma once

#include <optional>

#include "sparsel/context.h"

namespace sparsel {

struct JaggedArrays {
  Array lengths;
  Array values;
  std::optional<Array> weights;
};

/// Bag i of the result is bag permute[i]. Bags may repeat or be left out.
///
///   permute [1, 0], lengths [2, 1], values [5, 6, 7]  ->  lengths [1, 2], values [7, 5, 6]
SPARSEL_EXPORT JaggedArrays
permute_1d_sparse_data(Context& context, const View& permute, const View& lengths,
                       const View& values, const std::optional<View>& weights = std::nullopt,
                       std::optional<int64_t> permuted_lengths_sum = {});

/// The same for whole rows of `lengths`, which is [features, batch]. With a `stride`, lengths are
/// flat, in and out, and that is the batch.
SPARSEL_EXPORT JaggedArrays permute_2d_sparse_data(
    Context& context, const View& permute, const View& lengths, const View& values,
    const std::optional<View>& weights = std::nullopt,
    std::optional<int64_t> permuted_lengths_sum = {}, std::optional<int64_t> stride = {});

/// For each key k, then each j in `indices`, takes bag k * batch_size + j.
SPARSEL_EXPORT JaggedArrays keyed_jagged_index_select_dim1(
    Context& context, const View& values, const View& lengths, const View& offsets,
    const View& indices, int64_t batch_size, const std::optional<View>& weights = std::nullopt,
    std::optional<int64_t> selected_lengths_sum = {});

/// Block i of the result's second dimension is block permute_list[i] of the input, whose blocks
/// lie between the offsets.   [[5, 6, 7]], [0, 2, 3], [1, 0]  ->  [[7, 5, 6]]
SPARSEL_EXPORT Array permute_pooled_embs(Context& context, const View& pooled_embs,
                                         const View& offset_dim_list, const View& permute_list);

/// out[permute[i]] = i, for a true permutation.   [1, 2, 0]  ->  [2, 0, 1]
SPARSEL_EXPORT Array invert_permute(Context& context, const View& permute);

}  // namespace sparsel
