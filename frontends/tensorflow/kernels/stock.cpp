// The stock kernels that we override, and the sizes from which ours are faster.
#include <algorithm>

#include "kernels/sparse.h"
#include "ops/checks.h"
#include "override.h"

namespace sparsel::tf {
namespace {

using Flags = std::vector<bool>;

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
// Two stock kernels round a half type after each addition, so that a count in bfloat16 stops here.
// A mean divides a wide sum by a narrow one of ones. Beyond this, who serves them may therefore
// depend only on the ids, which they share.
constexpr int64_t kExactInHalf = 256;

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
  const SparseProduct product(call, adjoint[0], adjoint[1]);
  const Segments& matrix = product.matrix;
  const int64_t width = product.dense.shape()[adjoint[1] ? 0 : 1];
  const int64_t count = matrix.value->size();
  const bool must_serve =
      product.dense.dtype() == DType::kBFloat16 && count > kExactInHalf && width > 0;
  if (!must_serve && !product_pays(count, width, matrix.count)) {
    return false;
  }
  product.run(call);
  return true;
}

template <Reduce Kind>
bool sparse_segment(Call& call, const Flags& /*flags*/) {
  const SegmentReduction reduction(call, Kind);
  if (!pays(reduction.entries.col->size(), width_of(reduction.data), reduction.entries.count))
    return false;
  reduction.run(call);
  return true;
}

template <Reduce Kind>
bool dense_gradient(Call& call, const Flags& /*flags*/) {
  const SegmentGradient gradient(call, Kind);
  const View& grad = gradient.grad;
  const int64_t count = gradient.entries.col->size();
  // Given no entries, the stock kernel returns uninitialised memory.
  if (count > 0 && !pays(count, width_of(grad), gradient.rows, is_full_precision(grad)))
    return false;
  gradient.run(call);
  return true;
}

template <Reduce Kind>
bool sparse_gradient(Call& call, const Flags& /*flags*/) {
  const SegmentGradient gradient(call, Kind);
  if (!pays(gradient.entries.col->size(), width_of(gradient.grad), 0)) return false;
  gradient.run_for_rows(call);
  return true;
}

bool unsorted_sum(Call& call, const Flags& /*flags*/) {
  const UnsortedReduction sum(call);
  const int64_t count = sum.ids.size();
  const int64_t width = width_of(sum.data, count);
  const bool serves = is_full_precision(sum.data)
                          ? pays(count, width, sum.segments, /*may_scatter=*/true)
                          : count > kExactInHalf && width > 0 && !sum.count_would_overflow(call);
  if (!serves) return false;
  sum.run(call);
  return true;
}

bool unique_ids(Call& call, const Flags& /*flags*/) {
  if (call.input(0).size() < kMinEntries) return false;
  run_unique(call);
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
  const auto install_family = [&]<Reduce Kind>(const std::string& op) {
    install({op, types, {}, sparse_segment<Kind>});
    install({op + "WithNumSegments", with_count, {}, sparse_segment<Kind>});
    install({op + "Grad", types, {}, dense_gradient<Kind>});
    install({op + "GradV2", types, {}, sparse_gradient<Kind>});
  };
  install_family.operator()<Reduce::kSum>("SparseSegmentSum");
  install_family.operator()<Reduce::kMean>("SparseSegmentMean");
  install_family.operator()<Reduce::kSqrtN>("SparseSegmentSqrtN");
}

}  // namespace sparsel::tf
