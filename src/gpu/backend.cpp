#include "ops/backend.h"

#include <algorithm>

#include "gpu/operators.h"
#include "sparsel/gpu.h"

namespace sparsel {
namespace {

/// A string literal as a template argument.
template <size_t Size>
struct Name {
  constexpr Name(const char (&literal)[Size]) { std::copy_n(literal, Size, text); }

  char text[Size]{};
};

template <Name kName, auto Operator, class Result, class... Arguments>
Result entry(Context& context, Arguments... arguments) {
  gpu::Call call(context, kName.text);
  Result result = Operator(call, arguments...);
  call.finish();
  return result;
}

}  // namespace

const Backend& gpu_backend() {
  static constexpr Backend kBackend{
      .spmm = entry<"spmm", gpu::spmm>,
      .sddmm = entry<"sddmm", gpu::sddmm>,
      .extreme_value_grad = entry<"extreme_value_grad", gpu::extreme_value_grad>,
      .extreme_mat_grad = entry<"extreme_mat_grad", gpu::extreme_mat_grad>,
      .ind2ptr = entry<"ind2ptr", gpu::ind2ptr>,
      .ptr2ind = entry<"ptr2ind", gpu::ptr2ind>,
      .survey = entry<"survey", gpu::survey>,
      .sort_coo = entry<"sort_coo", gpu::sort_coo>,
      .group_coo = entry<"group_coo", gpu::group_coo>,
      .transpose = entry<"transpose", gpu::transpose>,
      .select_rows = entry<"select_rows", gpu::select_rows>,
      .filter_entries = entry<"filter_entries", gpu::filter_entries>,
      .set_diag = entry<"set_diag", gpu::set_diag>,
      .non_diag_mask = entry<"non_diag_mask", gpu::non_diag_mask>,
      .spspmm = entry<"spspmm", gpu::spspmm>,
      .spspmm_sampled = entry<"spspmm_sampled", gpu::spspmm_sampled>,
  };
  return kBackend;
}

}  // namespace sparsel
