// The GPU back end's operators. Their contracts are in include/sparsel.
#pragma once

#include "gpu/call.h"
#include "sparsel/sparsel.h"

namespace sparsel::gpu {

Extremes spmm(Call& call, const Segments& segments, const View& mat, Reduce reduce, bool with_arg);
Array sddmm(Call& call, const Csr& pattern, const View& left, const View& right);
Array extreme_value_grad(Call& call, const View& col, const View& arg, const View& grad,
                         const View& mat);
Array extreme_mat_grad(Call& call, const View& col, const std::optional<View>& value,
                       const View& arg, const View& grad, int64_t n);
Array ind2ptr(Call& call, const View& ind, int64_t size);
Array ptr2ind(Call& call, const View& ptr, int64_t entries);
Array survey(Call& call, const std::optional<View>& row, const View& col);
CooArrays sort_coo(Call& call, const Coo& entries, const Carry& carry, int64_t m, int64_t n);
Groups group_coo(Call& call, const Coo& entries, const Carry& carry, int64_t m, int64_t n);
CsrArrays transpose(Call& call, const Csr& matrix, const Carry& carry, int64_t n,
                    DType index_dtype);
CsrArrays select_rows(Call& call, const Csr& matrix, const Carry& carry, const View& index);
CooArrays filter_entries(Call& call, const Coo& entries, const Carry& carry, const View& mask);
CsrArrays set_diag(Call& call, const Csr& matrix, const Carry& carry, int64_t n, int64_t k);
Array non_diag_mask(Call& call, const Coo& entries, int64_t m, int64_t n, int64_t k);
CsrArrays spspmm(Call& call, const Factor& a, const Factor& b, int64_t n);
Array spspmm_sampled(Call& call, const Csr& pattern, const Factor& a, const Factor& b, int64_t n);

/// The sums of terms[order[ptr[i]:ptr[i + 1]]], in the given shape.
Array sum_runs(Call& call, const View& ptr, const std::optional<View>& order, const View& terms,
               const Shape& shape);

}  // namespace sparsel::gpu
