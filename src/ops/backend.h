// What a back end implements: the public operators, after their dtypes and shapes are checked.
#pragma once

#include "ops/errors.h"
#include "ops/jagged/bounds.h"
#include "ops/tables/slices.h"
#include "sparsel/sparsel.h"

namespace sparsel {

namespace dense {
struct Backend;
}  // namespace dense

class Backend {
 public:
  /// Leaves `arg` empty unless `with_arg`.
  Extremes (*spmm)(Context&, const Segments&, const View& mat, Reduce, bool with_arg);
  decltype(&sparsel::sddmm) sddmm;
  decltype(&sparsel::extreme_value_grad) extreme_value_grad;
  decltype(&sparsel::extreme_mat_grad) extreme_mat_grad;
  decltype(&sparsel::ind2ptr) ind2ptr;
  decltype(&sparsel::ptr2ind) ptr2ind;
  decltype(&sparsel::survey) survey;
  decltype(&sparsel::sort_coo) sort_coo;
  decltype(&sparsel::group_coo) group_coo;
  CsrArrays (*transpose)(Context&, const Csr&, const Carry&, int64_t n, DType index_dtype);
  decltype(&sparsel::select_rows) select_rows;
  decltype(&sparsel::filter_entries) filter_entries;
  decltype(&sparsel::set_diag) set_diag;
  decltype(&sparsel::non_diag_mask) non_diag_mask;
  decltype(&sparsel::spspmm) spspmm;
  decltype(&sparsel::spspmm_sampled) spspmm_sampled;

  // A back end may lack the rest.
  decltype(&sparsel::layer_norm) layer_norm = nullptr;
  decltype(&sparsel::layer_norm_grad) layer_norm_grad = nullptr;
  decltype(&sparsel::interaction) interaction = nullptr;
  decltype(&sparsel::interaction_grad) interaction_grad = nullptr;
  decltype(&sparsel::sparse_segment_reduce) sparse_segment_reduce = nullptr;
  decltype(&sparsel::sparse_segment_grad) sparse_segment_grad = nullptr;
  decltype(&sparsel::sparse_segment_grad_rows) sparse_segment_grad_rows = nullptr;
  decltype(&sparsel::unsorted_segment_sum) unsorted_segment_sum = nullptr;
  decltype(&sparsel::spmm_coo) spmm_coo = nullptr;
  decltype(&sparsel::unique) unique = nullptr;
  decltype(&sparsel::cumsum) cumsum = nullptr;
  decltype(&sparsel::segment_sum_csr) segment_sum_csr = nullptr;
  decltype(&sparsel::permute_1d_sparse_data) permute_1d_sparse_data = nullptr;
  decltype(&sparsel::permute_2d_sparse_data) permute_2d_sparse_data = nullptr;
  decltype(&sparsel::keyed_jagged_index_select_dim1) keyed_jagged_index_select_dim1 = nullptr;
  decltype(&sparsel::permute_pooled_embs) permute_pooled_embs = nullptr;
  decltype(&sparsel::invert_permute) invert_permute = nullptr;
  decltype(&sparsel::offsets_range) offsets_range = nullptr;
  decltype(&sparsel::expand_into_jagged_permute) expand_into_jagged_permute = nullptr;
  decltype(&sparsel::init_address_lookup) init_address_lookup = nullptr;
  decltype(&sparsel::jagged_to_padded_dense) jagged_to_padded_dense = nullptr;
  decltype(&sparsel::dense_to_jagged) dense_to_jagged = nullptr;
  decltype(&sparsel::block_bucketize_sparse_features) block_bucketize_sparse_features = nullptr;
  decltype(&sparsel::bounds_check_indices) bounds_check_indices = nullptr;
  decltype(&sparsel::lookup) lookup = nullptr;
  decltype(&sparsel::lookup_weights_grad) lookup_weights_grad = nullptr;
  decltype(&sparsel::lookup_tables_grad) lookup_tables_grad = nullptr;
  decltype(&sparsel::update_tables) update_tables = nullptr;
  decltype(&sparsel::quantize_rows) quantize_rows = nullptr;
  /// The CPU's is among its samplers.
  decltype(&sparsel::random_walk) random_walk = nullptr;
  /// For a back end whose bounds_check_indices must wait for its result.
  decltype(&sparsel::repair_bounds) repair_bounds = nullptr;
  decltype(&sparsel::apply_slices) apply_slices = nullptr;
  const dense::Backend* dense = nullptr;

  /// Whether an operator that checks ids on a GPU waits for the outcome, as a CPU's does.
  bool waits_for_checks = false;
};

/// For an entry that a back end may lack.
template <class Function>
Function* implemented(Function* entry) {
  require(entry != nullptr, "this context's back end has no kernel for it; use one for the CPU");
  return entry;
}

}  // namespace sparsel
