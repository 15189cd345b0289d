#include "sparsel/segments.h"

#include <algorithm>

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {
namespace {

void check_count(std::string_view name, int64_t count) {
  require(count >= 0 && count <= INT32_MAX, "the number of ", name,
          " must be from 0 to 2^31 - 1, but is ", count);
}

void check_rows(std::string_view name, const View& dense) {
  check_dtype(name, dense, kFloatDTypes);
  require(dense.shape().rank() > 0, name, " must not be a scalar");
  check_count("rows", dense.shape()[0]);
}

void check_entries(const SegmentEntries& entries, DType dtype) {
  check_vector("ids", entries.ids, kIndexDTypes);
  check_dtype("segment_ids", entries.segment_ids, kIndexDTypes);
  check_shape("segment_ids", entries.segment_ids, entries.ids.shape());
  check_count("entries", entries.ids.size());
  require(entries.combiner <= Combiner::kSqrtN, "combiner must be sum, mean or sqrtn");
  if (!entries.weights) return;
  require(entries.combiner == Combiner::kSum, "only a sum takes weights");
  check_dtype("weights", *entries.weights, std::array{dtype});
  check_shape("weights", *entries.weights, entries.ids.shape());
}

void check_gradient(const View& grad, const SegmentEntries& entries, int64_t rows) {
  check_rows("grad", grad);
  check_entries(entries, grad.dtype());
  check_count("rows", rows);
}

}  // namespace

Array sparse_segment_reduce(Context& context, const View& data, const SegmentEntries& entries,
                            int64_t segments) {
  return run_operator("sparse_segment_reduce", [&] {
    check_rows("data", data);
    check_entries(entries, data.dtype());
    check_count("segments", segments);
    return implemented(context.backend().sparse_segment_reduce)(context, data, entries, segments);
  });
}

Array sparse_segment_grad(Context& context, const View& grad, const SegmentEntries& entries,
                          int64_t rows) {
  return run_operator("sparse_segment_grad", [&] {
    check_gradient(grad, entries, rows);
    return implemented(context.backend().sparse_segment_grad)(context, grad, entries, rows);
  });
}

SparseRows sparse_segment_grad_rows(Context& context, const View& grad,
                                    const SegmentEntries& entries, int64_t rows) {
  return run_operator("sparse_segment_grad_rows", [&] {
    check_gradient(grad, entries, rows);
    require(!entries.weights, "it takes no weights");
    return implemented(context.backend().sparse_segment_grad_rows)(context, grad, entries, rows);
  });
}

Array unsorted_segment_sum(Context& context, const View& data, const View& segment_ids,
                           int64_t segments) {
  return run_operator("unsorted_segment_sum", [&] {
    check_dtype("data", data, kFloatDTypes);
    check_dtype("segment_ids", segment_ids, kIndexDTypes);
    const auto outer = segment_ids.shape().sizes();
    const auto all = data.shape().sizes();
    require(outer.size() <= all.size() && std::equal(outer.begin(), outer.end(), all.begin()),
            "the shape of data, ", data.shape(), ", must start with that of segment_ids, ",
            segment_ids.shape());
    check_count("entries", segment_ids.size());
    check_count("segments", segments);
    return implemented(context.backend().unsorted_segment_sum)(context, data, segment_ids,
                                                               segments);
  });
}

Array spmm_coo(Context& context, const CooMatrix& matrix, const View& dense, bool transpose_matrix,
               bool transpose_dense) {
  return run_operator("spmm_coo", [&] {
    check_dtype("dense", dense, kFloatDTypes);
    check_vector("value", matrix.value, std::array{dense.dtype()});
    check_dtype("indices", matrix.indices, kIndexDTypes);
    check_shape("indices", matrix.indices, {matrix.value.size(), 2});
    check_count("entries", matrix.value.size());
    check_count("rows", matrix.rows);
    check_count("columns", matrix.columns);
    const int64_t inner = transpose_matrix ? matrix.rows : matrix.columns;
    require(dense.shape().rank() == 2 && dense.shape()[transpose_dense ? 1 : 0] == inner,
            "cannot multiply a matrix of ", inner, " columns by ",
            transpose_dense ? "the transpose of " : "", dense.shape());
    return implemented(context.backend().spmm_coo)(context, matrix, dense, transpose_matrix,
                                                   transpose_dense);
  });
}

}  // namespace sparsel
