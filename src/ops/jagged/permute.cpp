#include "sparsel/permute.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {
namespace {

void check_batch_size(std::string_view name, int64_t batch_size, const View& lengths) {
  check_size(name, batch_size);
  require(batch_size > 0 ? lengths.size() % batch_size == 0 : lengths.size() == 0, Argument{name},
          " is ", batch_size, ", which does not divide the ", lengths.size(), " lengths");
}

}  // namespace

JaggedArrays permute_1d_sparse_data(Context& context, const View& permute, const View& lengths,
                                    const View& values, const std::optional<View>& weights,
                                    std::optional<int64_t> permuted_lengths_sum) {
  return run_operator<permute_1d_sparse_data>(context, [&](auto kernel) {
    check_vector("permute", permute, kIndexDTypes);
    check_dtype("lengths", lengths, kIndexDTypes);
    return kernel(context, permute, lengths, values, weights, permuted_lengths_sum);
  });
}

JaggedArrays permute_2d_sparse_data(Context& context, const View& permute, const View& lengths,
                                    const View& values, const std::optional<View>& weights,
                                    std::optional<int64_t> permuted_lengths_sum,
                                    std::optional<int64_t> stride) {
  return run_operator<permute_2d_sparse_data>(context, [&](auto kernel) {
    check_vector("permute", permute, kIndexDTypes);
    check_dtype("lengths", lengths, kIndexDTypes);
    if (stride) check_batch_size("stride", *stride, lengths);
    require(stride || lengths.shape().rank() == 2, Argument{"lengths"},
            " must be 2-D, but has shape ", lengths.shape());
    return kernel(context, permute, lengths, values, weights, permuted_lengths_sum, stride);
  });
}

JaggedArrays keyed_jagged_index_select_dim1(Context& context, const View& values,
                                            const View& lengths, const View& offsets,
                                            const View& indices, int64_t batch_size,
                                            const std::optional<View>& weights,
                                            std::optional<int64_t> selected_lengths_sum) {
  return run_operator<keyed_jagged_index_select_dim1>(context, [&](auto kernel) {
    check_vector("indices", indices, kIndexDTypes);
    require(values.shape().rank() == 1, Argument{"values"}, " must be 1-D, but has shape ",
            values.shape());
    check_dtype("lengths", lengths, kIndexDTypes);
    check_dtype("offsets", offsets, kIndexDTypes);
    check_shape("offsets", offsets, {lengths.size() + 1});
    check_batch_size("batch_size", batch_size, lengths);
    return kernel(context, values, lengths, offsets, indices, batch_size, weights,
                  selected_lengths_sum);
  });
}

Array permute_pooled_embs(Context& context, const View& pooled_embs, const View& offset_dim_list,
                          const View& permute_list) {
  return run_operator<permute_pooled_embs>(context, [&](auto kernel) {
    if (pooled_embs.size() == 0) return context.allocate(pooled_embs.dtype(), pooled_embs.shape());
    require(pooled_embs.shape().rank() >= 2, Argument{"pooled_embs"},
            " must have 2 or more dimensions, but has shape ", pooled_embs.shape());
    check_vector("permute_list", permute_list, kIndexDTypes);
    check_dtype("offset_dim_list", offset_dim_list, kIndexDTypes);
    check_shape("offset_dim_list", offset_dim_list, {permute_list.size() + 1});
    return kernel(context, pooled_embs, offset_dim_list, permute_list);
  });
}

Array invert_permute(Context& context, const View& permute) {
  return run_operator<invert_permute>(context, [&](auto kernel) {
    check_dtype("permute", permute, kIndexDTypes);
    check_countable("permute", permute.dtype(), permute.size());
    return kernel(context, permute);
  });
}

}  // namespace sparsel
