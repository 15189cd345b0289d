// What a back end implements: the public operators, after their dtypes and shapes are checked.
#pragma once

#include "sparsel/sparsel.h"

namespace sparsel {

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
};

}  // namespace sparsel
