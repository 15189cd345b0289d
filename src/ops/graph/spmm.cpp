#include "sparsel/spmm.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"
#include "ops/shapes.h"

namespace sparsel {
namespace {

void check_dense(std::string_view name, const View& mat, DTypes allowed) {
  check_dtype(name, mat, allowed);
  require(mat.shape().rank() >= 2, Argument{name},
          " must have at least 2 dimensions, but has shape ", mat.shape());
}

void check_weights(const View& value, DType dtype, int64_t entries) {
  check_vector("value", value, std::array{dtype});
  check_shape("value", value, {entries});
}

void check_product(const Segments& segments, const View& mat) {
  check_dense("mat", mat, kNumberDTypes);
  require(segments.grouping == Grouping::kPointers, "the segments must have pointers");
  check_pointer_vector("rowptr", segments.index, kIndexDTypes);
  if (segments.col) check_vector("col", *segments.col, kIndexDTypes);
  const int64_t entries = entry_count(segments, mat);
  if (segments.value) check_weights(*segments.value, mat.dtype(), entries);
  if (segments.order) {
    check_dtype("order", *segments.order, kIndexDTypes);
    check_shape("order", *segments.order, {entries});
  }
}

void check_extreme_grad(const View& arg, const View& grad) {
  check_dense("grad", grad, kWideFloatDTypes);
  check_dtype("arg", arg, kInt64);
  check_shape("arg", arg, grad.shape());
}

}  // namespace

Array spmm(Context& context, const Segments& segments, const View& mat, Reduce reduce) {
  return run_operator<spmm>(context, [&](auto kernel) {
    require(reduce <= Reduce::kProduct, Argument{"reduce"},
            " must be sum, mean, min, max or product, but is ", static_cast<int64_t>(reduce));
    check_product(segments, mat);
    return kernel(context, segments, mat, reduce);
  });
}

Extremes spmm_with_arg(Context& context, const Segments& segments, const View& mat, Reduce reduce) {
  return run_operator<spmm_with_arg>(context, [&](auto kernel) {
    require(reduce == Reduce::kMin || reduce == Reduce::kMax, Argument{"reduce"},
            " must be min or max, but is ", static_cast<int64_t>(reduce));
    check_product(segments, mat);
    return kernel(context, segments, mat, reduce);
  });
}

Array sddmm(Context& context, const Csr& pattern, const View& left, const View& right) {
  return run_operator<sddmm>(context, [&](auto kernel) {
    check_csr(pattern, kIndexDTypes);
    check_dense("right", right, kFloatDTypes);
    check_dtype("left", left, std::array{right.dtype()});
    check_shape("left", left, with_rows(right, pattern.rows()));
    return kernel(context, pattern, left, right);
  });
}

ProductGrads spmm_grads(Context& context, const Csr& pattern, const std::optional<View>& value,
                        const View& grad, const std::optional<View>& mat, int64_t n,
                        Reduce reduce) {
  return run_operator<spmm_grads>(context, [&](auto kernel) {
    require(reduce <= Reduce::kMean, Argument{"reduce"}, " must be sum or mean, but is ",
            static_cast<int64_t>(reduce));
    check_csr(pattern, kIndexDTypes);
    check_count("entries", pattern.col.size());
    check_count("rows", pattern.rows());
    check_count("columns", n);
    check_dense("grad", grad, kWideFloatDTypes);
    check_shape("grad", grad, {pattern.rows(), grad.shape()[-1]});
    if (value) check_weights(*value, grad.dtype(), pattern.col.size());
    if (mat) {
      check_dtype("mat", *mat, std::array{grad.dtype()});
      check_shape("mat", *mat, with_rows(grad, n));
    }
    return kernel(context, pattern, value, grad, mat, n, reduce);
  });
}

Array extreme_value_grad(Context& context, const View& col, const View& arg, const View& grad,
                         const View& mat) {
  return run_operator<extreme_value_grad>(context, [&](auto kernel) {
    check_vector("col", col);
    check_extreme_grad(arg, grad);
    check_dense("mat", mat, std::array{grad.dtype()});
    check_shape("mat", mat, with_rows(grad, mat.shape()[-2]));
    return kernel(context, col, arg, grad, mat);
  });
}

Array extreme_mat_grad(Context& context, const View& col, const std::optional<View>& value,
                       const View& arg, const View& grad, int64_t n) {
  return run_operator<extreme_mat_grad>(context, [&](auto kernel) {
    check_size("n", n);
    check_vector("col", col);
    check_extreme_grad(arg, grad);
    if (value) check_weights(*value, grad.dtype(), col.size());
    return kernel(context, col, value, arg, grad, n);
  });
}

Array extreme_mat_grad_by_column(Context& context, const Csr& by_column,
                                 const std::optional<View>& value, const View& arg,
                                 const View& grad) {
  return run_operator<extreme_mat_grad_by_column>(context, [&](auto kernel) {
    check_pointer_vector("colptr", by_column.rowptr, kIndexDTypes);
    check_vector("order", by_column.col, kIndexDTypes);
    check_extreme_grad(arg, grad);
    if (value) check_weights(*value, grad.dtype(), by_column.col.size());
    return kernel(context, by_column, value, arg, grad);
  });
}

}  // namespace sparsel
