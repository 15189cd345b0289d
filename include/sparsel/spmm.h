// Sparse times dense: the gather-and-reduce loop, and its gradients.
#pragma once

#include <optional>

#include "sparsel/context.h"
#include "sparsel/segments.h"
#include "sparsel/sparse.h"

namespace sparsel {

/// out[..., i, :] = reduction over the entries e of segment i of value[e] * mat[..., col[e], :].
///
/// The segments have pointers, which errors call `rowptr`. `mat` is [..., n, k] of any dtype but
/// bool, and the result [..., rows, k].
///
///   rowptr [0, 2, 2], col [0, 1], value [1, 10], mat [[2], [3]]  ->  sum [[32], [0]]
SPARSEL_EXPORT Array spmm(Context& context, const Segments& segments, const View& mat,
                          Reduce reduce);

struct Extremes {
  Array out;
  /// The first entry that gave each element of `out`, or the entry count in an empty segment.
  Array arg;
};

/// spmm with min or max, which also tells where each result came from.
SPARSEL_EXPORT Extremes spmm_with_arg(Context& context, const Segments& segments, const View& mat,
                                      Reduce reduce);

/// out[e] = dot(left[..., row of e, :], right[..., col[e], :]), summed over the batch: the gradient
/// of a sum with respect to its values. For floating dtypes. Indices may be int32.
SPARSEL_EXPORT Array sddmm(Context& context, const Csr& pattern, const View& left,
                           const View& right);

struct ProductGrads {
  Array value;  ///< Empty unless `mat` was given.
  Array mat;
};

/// Both gradients of a sum or a mean, for a `mat` of n rows, in one pass that needs no transpose.
/// For matrices of float32 or float64, and fewer than 2^31 entries, rows and columns.
SPARSEL_EXPORT ProductGrads spmm_grads(Context& context, const Csr& pattern,
                                       const std::optional<View>& value, const View& grad,
                                       const std::optional<View>& mat, int64_t n, Reduce reduce);

/// The gradient of spmm_with_arg with respect to its values, given the `arg` that it gave. For
/// float32 and float64.
SPARSEL_EXPORT Array extreme_value_grad(Context& context, const View& col, const View& arg,
                                        const View& grad, const View& mat);

/// The gradient of spmm_with_arg with respect to a `mat` of n rows. For float32 and float64.
SPARSEL_EXPORT Array extreme_mat_grad(Context& context, const View& col,
                                      const std::optional<View>& value, const View& arg,
                                      const View& grad, int64_t n);

/// The same, given the entries of each column as group_ids lists them. That saves a GPU its sort.
/// The CPU has no such kernel, as it sorts nothing.
SPARSEL_EXPORT Array extreme_mat_grad_by_column(Context& context, const Csr& by_column,
                                                const std::optional<View>& value, const View& arg,
                                                const View& grad);

}  // namespace sparsel
