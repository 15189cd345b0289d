// The gradients of spmm that are not themselves an spmm.
#include "gpu/backend.h"
#include "gpu/elements.h"
#include "gpu/graph/spmm.h"
#include "gpu/loops/sorting.h"
#include "ops/visit.h"

namespace sparsel::gpu {
namespace {

/// Each lane finds the two rows of one entry. Its group then takes their dot products in turn.
template <class T, int Size>
SPARSEL_KERNEL(kBlockThreads)
void gather_dot(Pointers pointers, Indices col, Check check, const T* left, const T* right,
                DenseSizes sizes, int lanes, T* out) {
  using Scalar = Accumulator<T>;
  using Row = Pack<T, Size>;
  const int64_t entry = thread_index();
  const int lane = threadIdx.x & (lanes - 1);
  const bool exists = entry < pointers.entries;
  const bool valid = exists && accept_id(check, entry, col[entry], sizes.rows) && pointers.rows > 0;
  const int64_t my_left = valid ? pointers.row_of(entry) : -1;
  const int64_t my_right = valid ? col[entry] : -1;

  Scalar result = 0;
  for (int turn = 0; turn < lanes; ++turn) {
    const int64_t left_row = device::shuffle(my_left, turn, lanes);
    const int64_t right_row = device::shuffle(my_right, turn, lanes);
    Scalar total = 0;
    for (int64_t batch = 0; left_row >= 0 && batch < sizes.batches; ++batch) {
      const T* x = left + (batch * pointers.rows + left_row) * sizes.width;
      const T* y = right + (batch * sizes.rows + right_row) * sizes.width;
      SPARSEL_UNROLL_FOUR
      for (int64_t at = lane * Size; at < sizes.width; at += lanes * Size) {
        const Row xs = device::load_constant(reinterpret_cast<const Row*>(x + at));
        const Row ys = device::load_constant(reinterpret_cast<const Row*>(y + at));
        SPARSEL_UNROLL
        for (int i = 0; i < Size; ++i) total += widen(xs.elements[i]) * widen(ys.elements[i]);
      }
    }
    total = across_lanes(total, lanes, [](Scalar a, Scalar b) { return a + b; });
    if (lane == turn) result = total;
  }
  if (exists) out[entry] = narrow<T>(result);
}

template <class T, int Size>
void launch_dots(Call& call, const Csr& pattern, const View& left, const View& right, Array& out) {
  DenseSizes sizes(right);
  if (sizes.width == 0) sizes.batches = 0;
  constexpr int kLineLanes = 8;  // With vectors, a cache line. More would only add shuffles.
  const int most_lanes = Size > 1 ? kLineLanes : warp_lanes();
  const int lanes = 1 << std::min(bits_below(sizes.width / Size), bits_below(most_lanes));
  launch<gather_dot<T, Size>>(call.stream(), grid_for(out.size()), Pointers(pattern),
                              Indices(pattern.col), call.check("col"), left.data<T>(),
                              right.data<T>(), sizes, lanes, out.mutable_data<T>());
}

/// Follows each element of `arg` to the element of the table that won there.
struct Winners {
  Winners(Call& call, const View& col_view, const View& arg_view, int64_t table_rows)
      : col(col_view.data<int64_t>()),
        arg(arg_view.data<int64_t>()),
        entries(col_view.size()),
        n(table_rows),
        sizes(arg_view),
        check(call.check("arg")) {}

  /// Negative in an empty row, and for bad ids.
  SPARSEL_DEVICE int64_t source_of(int64_t at) const {
    if (!accept_id(check, at, arg[at], entries + 1) || arg[at] == entries) return -1;
    const int64_t id = col[arg[at]];
    if (!is_valid_id(id, n)) return -1;
    return (at / (sizes.rows * sizes.width) * n + id) * sizes.width + at % sizes.width;
  }

  const int64_t* col;
  const int64_t* arg;
  int64_t entries;
  int64_t n;
  DenseSizes sizes;
  Check check;
};

/// Adds each element of `grad`, times its factor, to the entry that won it or to that entry's
/// element of the table. Sorting by destination stands in for atomic adds, whose order would vary.
template <class T>
Array route_gradient(Call& call, const Winners& winners, const View& grad, const T* factors,
                     bool to_entries, const Shape& shape) {
  if (shape.elements() == 0) return call.context().allocate(grad.dtype(), shape);
  Array products = allocate<T>(call.context(), grad.size());
  T* terms = products.mutable_data<T>();
  const T* incoming = grad.data<T>();
  const int64_t last = shape.elements() - 1;
  const Sorted sorted =
      sort_by(call, grad.size(), bits_below(last + 1), [=] __device__(int64_t at) {
        const int64_t source = winners.source_of(at);
        if (source < 0) {
          terms[at] = 0;
          return at % (last + 1);  // Anywhere will do, but not all in one place.
        }
        const int64_t entry = winners.arg[at];
        terms[at] = incoming[at] * (factors != nullptr ? factors[to_entries ? source : entry] : 1);
        return to_entries ? entry : source;
      });
  return sum_runs(call, find_starts(call, sorted.keys, last + 1), sorted.order, products, shape);
}

}  // namespace

Array sddmm(Call& call, const Csr& pattern, const View& left, const View& right) {
  check_pointers(call, "rowptr", Pointers(pattern));
  Array out = call.context().allocate(right.dtype(), pattern.col.shape());
  visit_dtype<float, BFloat16, Float16, double>(right.dtype(), [&]<class T>(T) {
    if (has_vector_rows(left) && has_vector_rows(right)) {
      launch_dots<T, kVectorSize<T>>(call, pattern, left, right, out);
    } else {
      launch_dots<T, 1>(call, pattern, left, right, out);
    }
  });
  return out;
}

Array extreme_value_grad(Call& call, const View& col, const View& arg, const View& grad,
                         const View& mat) {
  check_ids(call, "col", col, mat.shape()[-2]);
  const Winners winners(call, col, arg, mat.shape()[-2]);
  return visit_dtype<float, double>(grad.dtype(), [&]<class T>(T) {
    return route_gradient(call, winners, grad, mat.data<T>(), true, col.shape());
  });
}

Array extreme_mat_grad(Call& call, const View& col, const std::optional<View>& value,
                       const View& arg, const View& grad, int64_t n) {
  check_ids(call, "col", col, n);
  const Winners winners(call, col, arg, n);
  return visit_dtype<float, double>(grad.dtype(), [&]<class T>(T) {
    const T* weights = value ? value->data<T>() : nullptr;
    return route_gradient(call, winners, grad, weights, false, with_rows(grad, n));
  });
}

const Provides<sparsel::sddmm, sddmm> kSddmm;
const Provides<sparsel::extreme_value_grad, extreme_value_grad> kExtremeValueGrad;
const Provides<sparsel::extreme_mat_grad, extreme_mat_grad> kExtremeMatGrad;

}  // namespace sparsel::gpu
