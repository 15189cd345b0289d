#include "cpu/operators.h"

namespace sparsel {

const Backend& cpu_backend() {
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
  };
  return kBackend;
}

}  // namespace sparsel
