// The CPU back end's operators. Their contracts are in include/sparsel.
#pragma once

#include "ops/backend.h"

namespace sparsel::cpu {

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

}  // namespace sparsel::cpu
