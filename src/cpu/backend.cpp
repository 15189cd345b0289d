#include "cpu/dense/operators.h"
#include "cpu/operators.h"
#include "cpu/tables/slices.h"

namespace sparsel {

const Backend& cpu_backend() {
  static constexpr dense::Backend kDense{
      .map = cpu::run_map,
      .reduce = cpu::run_reduce,
      .copy = cpu::run_copy,
      .multiply = cpu::run_product,
      .gather = cpu::gather_rows,
      .scatter = cpu::update_rows,
  };
  static constexpr Backend kBackend{
      .spmm = cpu::spmm,
      .sddmm = cpu::sddmm,
      .extreme_value_grad = cpu::extreme_value_grad,
      .extreme_mat_grad = cpu::extreme_mat_grad,
      .ind2ptr = cpu::ind2ptr,
      .ptr2ind = cpu::ptr2ind,
      .survey = cpu::survey,
      .sort_coo = cpu::sort_coo,
      .group_coo = cpu::group_coo,
      .transpose = cpu::transpose,
      .select_rows = cpu::select_rows,
      .filter_entries = cpu::filter_entries,
      .set_diag = cpu::set_diag,
      .non_diag_mask = cpu::non_diag_mask,
      .spspmm = cpu::spspmm,
      .spspmm_sampled = cpu::spspmm_sampled,
      .layer_norm = cpu::layer_norm,
      .layer_norm_grad = cpu::layer_norm_grad,
      .interaction = cpu::interaction,
      .interaction_grad = cpu::interaction_grad,
      .sparse_segment_reduce = cpu::sparse_segment_reduce,
      .sparse_segment_grad = cpu::sparse_segment_grad,
      .sparse_segment_grad_rows = cpu::sparse_segment_grad_rows,
      .unsorted_segment_sum = cpu::unsorted_segment_sum,
      .spmm_coo = cpu::spmm_coo,
      .unique = cpu::unique,
      .cumsum = cpu::cumsum,
      .segment_sum_csr = cpu::segment_sum_csr,
      .permute_1d_sparse_data = cpu::permute_1d_sparse_data,
      .permute_2d_sparse_data = cpu::permute_2d_sparse_data,
      .keyed_jagged_index_select_dim1 = cpu::keyed_jagged_index_select_dim1,
      .permute_pooled_embs = cpu::permute_pooled_embs,
      .invert_permute = cpu::invert_permute,
      .offsets_range = cpu::offsets_range,
      .expand_into_jagged_permute = cpu::expand_into_jagged_permute,
      .init_address_lookup = cpu::init_address_lookup,
      .jagged_to_padded_dense = cpu::jagged_to_padded_dense,
      .dense_to_jagged = cpu::dense_to_jagged,
      .block_bucketize_sparse_features = cpu::block_bucketize_sparse_features,
      .bounds_check_indices = cpu::bounds_check_indices,
      .lookup = cpu::lookup,
      .lookup_weights_grad = cpu::lookup_weights_grad,
      .lookup_tables_grad = cpu::lookup_tables_grad,
      .update_tables = cpu::update_tables,
      .quantize_rows = cpu::quantize_rows,
      .apply_slices = cpu::apply_slices,
      .dense = &kDense,
  };
  return kBackend;
}

}  // namespace sparsel
