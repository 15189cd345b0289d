// Lists every product, then groups and sums them. No step depends on how long a row is.
#include "gpu/backend.h"
#include "gpu/elements.h"
#include "gpu/graph/coalesce.h"
#include "gpu/graph/spmm.h"
#include "gpu/indices.h"
#include "ops/visit.h"

namespace sparsel::gpu {
namespace {

template <class T>
struct Rows {
  explicit Rows(const Factor& factor)
      : pointers(factor.pattern),
        col(factor.pattern.col.data<int64_t>()),
        value(factor.value ? factor.value->data<T>() : nullptr) {}

  Pointers pointers;
  const int64_t* col;
  const T* value;
};

void check_pattern(Call& call, const char* rowptr_name, const char* col_name, const Csr& pattern,
                   int64_t n) {
  check_pointers(call, rowptr_name, Pointers(pattern));
  check_ids(call, col_name, pattern.col, n);
}

template <class T>
CooArrays list_products(Call& call, const Factor& left, const Factor& right) {
  const Rows<T> a(left);
  const Rows<T> b(right);
  const Array totals = running_totals(call, a.pointers.entries, [=] __device__(int64_t in_a) {
    return is_valid_id(a.col[in_a], b.pointers.rows) ? b.pointers.length(a.col[in_a]) : 0;
  });
  const int64_t total = call.read_last(totals);
  const Pointers products(totals, total);

  Context& context = call.context();
  CooArrays out{allocate<int64_t>(context, total), allocate<int64_t>(context, total),
                allocate<T>(context, left.value ? total : 0)};
  auto* row = out.row.mutable_data<int64_t>();
  auto* col = out.col.mutable_data<int64_t>();
  auto* value = out.carried.mutable_data<T>();
  for_each(call, total, [=] __device__(int64_t at) {
    const int64_t in_a = products.row_of(at);
    const int64_t in_b = b.pointers[a.col[in_a]] + at - products[in_a];
    row[at] = a.pointers.row_of(in_a);
    col[at] = b.col[in_b];
    if (a.value != nullptr) value[at] = multiply(a.value[in_a], b.value[in_b]);
  });
  return out;
}

constexpr int kSampleLanes = 8;

/// A group of lanes looks up one row of B in one row of A, whose columns ascend.
template <class T>
SPARSEL_KERNEL(kBlockThreads)
void sample(Rows<T> wanted, Rows<T> a, Rows<T> b, T* out) {
  const int64_t entry = thread_index() / kSampleLanes;
  const int lane = threadIdx.x % kSampleLanes;
  const bool exists = entry < wanted.pointers.entries;
  T total = 0;
  if (exists && a.pointers.rows > 0 && is_valid_id(wanted.col[entry], b.pointers.rows)) {
    const int64_t a_row = wanted.pointers.row_of(entry);
    const int64_t a_begin = a.pointers[a_row];
    const int64_t a_end = a.pointers[a_row + 1];
    const int64_t b_end = b.pointers[wanted.col[entry] + 1];
    for (int64_t in_b = b.pointers[wanted.col[entry]] + lane; in_b < b_end; in_b += kSampleLanes) {
      const int64_t column = b.col[in_b];
      int64_t in_a =
          partition_point(a_begin, a_end, [&](int64_t at) { return a.col[at] < column; });
      for (; in_a < a_end && a.col[in_a] == column; ++in_a) {
        total = add(total, multiply(a.value[in_a], b.value[in_b]));
      }
    }
  }
  total = across_lanes(total, kSampleLanes, [](T x, T y) { return add(x, y); });
  if (exists && lane == 0) out[entry] = total;
}

}  // namespace

CsrArrays spspmm(Call& call, const Factor& a, const Factor& b, int64_t n) {
  check_pattern(call, "rowptr_b", "col_b", b.pattern, n);
  check_pattern(call, "rowptr_a", "col_a", a.pattern, b.pattern.rows());
  const DType dtype = a.value ? a.value->dtype() : DType::kInt64;
  Groups groups = visit_dtype<float, double, int64_t>(dtype, [&]<class T>(T) {
    const CooArrays products = list_products<T>(call, a, b);
    const Carry carry = a.value ? Carry{products.carried} : Carry{};
    return group_coo(call, {products.row, products.col}, carry, a.pattern.rows(), n);
  });
  Array value = a.value ? sum_runs(call, groups.ptr, {}, groups.carried, groups.col.shape())
                        : std::move(groups.carried);
  return {find_starts(call, groups.row, a.pattern.rows()), std::move(groups.col), std::move(value)};
}

Array spspmm_sampled(Call& call, const Csr& pattern, const Factor& a, const Factor& b, int64_t n) {
  check_pattern(call, "rowptr_a", "col_a", a.pattern, n);
  check_pattern(call, "rowptr_b", "col_b", b.pattern, n);
  check_pattern(call, "rowptr", "col", pattern, b.pattern.rows());
  const Array rows = expand_rows(call, Pointers(a.pattern));
  const CooArrays sorted = sort_coo(call, {rows, a.pattern.col}, {a.value}, a.pattern.rows(), n);
  const Factor sorted_a{{a.pattern.rowptr, sorted.col}, sorted.carried};
  Array out = call.context().allocate(a.value->dtype(), pattern.col.shape());
  visit_dtype<float, double, int64_t>(out.dtype(), [&]<class T>(T) {
    launch<sample<T>>(call.stream(), grid_for(out.size() * kSampleLanes), Rows<T>(Factor{pattern}),
                      Rows<T>(sorted_a), Rows<T>(b), out.mutable_data<T>());
  });
  return out;
}

const Provides<sparsel::spspmm, spspmm> kSpspmm;
const Provides<sparsel::spspmm_sampled, spspmm_sampled> kSpspmmSampled;

}  // namespace sparsel::gpu
