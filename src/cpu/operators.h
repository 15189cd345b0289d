// The CPU back end's operators. Their contracts are in include/sparsel.
#pragma once

#include "ops/backend.h"

namespace sparsel::cpu {

/// Unlike the public one, it also takes float32 values, without `order`, for a half type's rows.
Extremes spmm(Context& context, const Segments& segments, const View& mat, Reduce reduce,
              bool with_arg);
decltype(sparsel::sddmm) sddmm;
decltype(sparsel::extreme_value_grad) extreme_value_grad;
decltype(sparsel::extreme_mat_grad) extreme_mat_grad;
decltype(sparsel::ind2ptr) ind2ptr;
decltype(sparsel::ptr2ind) ptr2ind;
decltype(sparsel::survey) survey;
decltype(sparsel::fingerprint) fingerprint;
decltype(sparsel::sort_coo) sort_coo;
decltype(sparsel::group_coo) group_coo;
decltype(sparsel::transpose) transpose;
decltype(sparsel::select_rows) select_rows;
decltype(sparsel::filter_entries) filter_entries;
decltype(sparsel::set_diag) set_diag;
decltype(sparsel::non_diag_mask) non_diag_mask;
decltype(sparsel::spspmm) spspmm;
decltype(sparsel::spspmm_sampled) spspmm_sampled;
decltype(sparsel::layer_norm) layer_norm;
decltype(sparsel::layer_norm_grad) layer_norm_grad;
decltype(sparsel::interaction) interaction;
decltype(sparsel::interaction_grad) interaction_grad;
decltype(sparsel::sparse_segment_reduce) sparse_segment_reduce;
decltype(sparsel::sparse_segment_grad) sparse_segment_grad;
decltype(sparsel::sparse_segment_grad_rows) sparse_segment_grad_rows;
decltype(sparsel::unsorted_segment_sum) unsorted_segment_sum;
decltype(sparsel::spmm_coo) spmm_coo;
decltype(sparsel::unique) unique;
decltype(sparsel::cumsum) cumsum;
decltype(sparsel::segment_sum_csr) segment_sum_csr;
decltype(sparsel::permute_1d_sparse_data) permute_1d_sparse_data;
decltype(sparsel::permute_2d_sparse_data) permute_2d_sparse_data;
decltype(sparsel::keyed_jagged_index_select_dim1) keyed_jagged_index_select_dim1;
decltype(sparsel::permute_pooled_embs) permute_pooled_embs;
decltype(sparsel::invert_permute) invert_permute;
decltype(sparsel::offsets_range) offsets_range;
decltype(sparsel::expand_into_jagged_permute) expand_into_jagged_permute;
decltype(sparsel::init_address_lookup) init_address_lookup;
decltype(sparsel::jagged_to_padded_dense) jagged_to_padded_dense;
decltype(sparsel::dense_to_jagged) dense_to_jagged;
decltype(sparsel::block_bucketize_sparse_features) block_bucketize_sparse_features;
decltype(sparsel::bounds_check_indices) bounds_check_indices;

decltype(sparsel::lookup) lookup;
decltype(sparsel::lookup_weights_grad) lookup_weights_grad;
decltype(sparsel::lookup_tables_grad) lookup_tables_grad;
decltype(sparsel::update_tables) update_tables;
decltype(sparsel::quantize_rows) quantize_rows;

}  // namespace sparsel::cpu
