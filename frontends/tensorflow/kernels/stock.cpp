// The stock kernels that we override, and the sizes from which ours are faster.
#include <algorithm>

#include "ops/checks.h"
#include "ops/errors.h"
#include "ops/visit.h"
#include "override.h"
#include "sparsel/segments.h"
#include "sparsel/unique.h"

namespace sparsel::tf {
namespace {

using Flags = std::vector<bool>;

/// Element `at` of an index array. The stock kernels that we override all run on the host.
int64_t element(const View& ids, int64_t at) {
  return visit_index(ids.dtype(), [&]<class Id>(Id) { return int64_t{ids.data<Id>()[at]}; });
}

int64_t scalar(const Call& call, int index) {
  require(call.input(index).shape().rank() == 0, "a size must be a scalar");
  return call.integer(index);
}

/// Elements for each of the `entries` or rows of a dense operand.
int64_t width_of(const View& dense, int64_t rows) {
  return dense.size() / std::max<int64_t>(rows, 1);
}

int64_t width_of(const View& dense) {
  require(dense.shape().rank() > 0, "the data must not be a scalar");
  return width_of(dense, dense.shape()[0]);
}

// Below this many entries, a call is mostly TensorFlow's dispatch whichever kernel serves it.
constexpr int64_t kMinEntries = 1024;
// From this width, the stock product takes a path that is ten times slower for each element.
constexpr int64_t kWide = 32;

/// Gather-and-reduce spends a few nanoseconds on each row of the result, even an empty one, where
/// the stock kernels only clear memory. Scattering, which float32 and float64 may do, does not.
bool pays(int64_t entries, int64_t width, int64_t rows, bool may_scatter = false) {
  return entries >= kMinEntries && width > 0 &&
         (may_scatter || width >= kWide || rows <= 2 * entries);
}

bool is_full_precision(const View& dense) { return size_of(dense.dtype()) >= 4; }

/// For narrow rows the stock product is a tight loop, which ours beats only with threads.
bool product_pays(int64_t entries, int64_t width, int64_t rows) {
  if (width >= kWide) return entries >= kMinEntries / 4;
  return width > 0 && entries >= 16 * kMinEntries && rows <= entries / 4;
}

bool sparse_times_dense(Call& call, const Flags& adjoint) {
  const View shape = call.input(2);
  const View dense = call.input(3);
  require(shape.shape() == Shape{2} && dense.shape().rank() == 2, "both must be matrices");
  const CooMatrix matrix{call.input(0), call.input(1), element(shape, 0), element(shape, 1)};
  if (matrix.rows < 0 || matrix.columns < 0) {  // The stock kernel may abort.
    throw StatusError(TF_INVALID_ARGUMENT, joined("a_shape must not be negative, but is [",
                                                  matrix.rows, ", ", matrix.columns, "]"));
  }
  const int64_t rows = adjoint[0] ? matrix.columns : matrix.rows;
  if (!product_pays(matrix.value.size(), dense.shape()[adjoint[1] ? 0 : 1], rows)) return false;
  call.set_output(0, spmm_coo(call.context(), matrix, dense, adjoint[0], adjoint[1]));
  return true;
}

template <Combiner Kind>
bool sparse_segment(Call& call, const Flags& /*flags*/) {
  const View data = call.input(0);
  const SegmentEntries entries{call.input(1), call.input(2), Kind};
  const int64_t count = entries.segment_ids.size();
  if (count == 0) return false;
  const int64_t last = std::min<int64_t>(element(entries.segment_ids, count - 1), INT32_MAX);
  const int64_t segments = call.inputs() > 3 ? scalar(call, 3) : last + 1;
  if (!pays(count, width_of(data), segments)) return false;
  call.set_output(0, sparse_segment_reduce(call.context(), data, entries, segments));
  return true;
}

template <Combiner Kind>
bool dense_gradient(Call& call, const Flags& /*flags*/) {
  const View grad = call.input(0);
  const SegmentEntries entries{call.input(1), call.input(2), Kind};
  const int64_t rows = scalar(call, 3);
  const int64_t count = entries.ids.size();
  // Given no entries, the stock kernel returns uninitialised memory.
  if (count > 0 && !pays(count, width_of(grad), rows, is_full_precision(grad))) return false;
  call.set_output(0, sparse_segment_grad(call.context(), grad, entries, rows));
  return true;
}

template <Combiner Kind>
bool sparse_gradient(Call& call, const Flags& /*flags*/) {
  const View grad = call.input(0);
  const SegmentEntries entries{call.input(1), call.input(2), Kind};
  if (!pays(entries.ids.size(), width_of(grad), 0)) return false;
  SparseRows rows = sparse_segment_grad_rows(call.context(), grad, entries, scalar(call, 3));
  call.set_output(0, std::move(rows.values));
  call.set_output(1, std::move(rows.ids));
  return true;
}

bool unsorted_sum(Call& call, const Flags& /*flags*/) {
  const View data = call.input(0);
  const View ids = call.input(1);
  const int64_t segments = scalar(call, 2);
  if (!pays(ids.size(), width_of(data, ids.size()), segments, is_full_precision(data)))
    return false;
  call.set_output(0, unsorted_segment_sum(call.context(), data, ids, segments));
  return true;
}

bool unique_ids(Call& call, const Flags& /*flags*/) {
  const View ids = call.input(0);
  if (ids.size() < kMinEntries) return false;
  Uniques found = unique(call.context(), ids, call.output_dtype(1));
  call.set_output(0, std::move(found.values));
  call.set_output(1, std::move(found.positions));
  return true;
}

}  // namespace

void override_stock_kernels() {
  const Override::Types values{"T", {kFloatDTypes.begin(), kFloatDTypes.end()}};
  const auto index = [](const char* name) {
    return Override::Types{name, {DType::kInt32, DType::kInt64}};
  };
  install({"SparseTensorDenseMatMul",
           {values, index("Tindices")},
           {"adjoint_a", "adjoint_b"},
           sparse_times_dense});
  install(
      {"UnsortedSegmentSum", {values, index("Tindices"), index("Tnumsegments")}, {}, unsorted_sum});
  install({"Unique", {index("T"), index("out_idx")}, {}, unique_ids});

  const std::vector types{values, index("Tidx"), index("Tsegmentids")};
  std::vector with_count = types;
  with_count.push_back({"Tnumsegments", {DType::kInt32}});
  const auto install_family = [&]<Combiner Kind>(const std::string& op) {
    install({op, types, {}, sparse_segment<Kind>});
    install({op + "WithNumSegments", with_count, {}, sparse_segment<Kind>});
    install({op + "Grad", types, {}, dense_gradient<Kind>});
    install({op + "GradV2", types, {}, sparse_gradient<Kind>});
  };
  install_family.operator()<Combiner::kSum>("SparseSegmentSum");
  install_family.operator()<Combiner::kMean>("SparseSegmentMean");
  install_family.operator()<Combiner::kSqrtN>("SparseSegmentSqrtN");
}

}  // namespace sparsel::tf
