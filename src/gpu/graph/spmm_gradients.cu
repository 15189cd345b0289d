// The gradients of spmm that are not themselves an spmm.
#include "gpu/backend.h"
#include "gpu/elements.h"
#include "gpu/loops/pieces.h"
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

/// Tells where in the result an entry has won. Many in a long row never have, and cost no more.
struct Wins {
  /// The place of this column in the entry's row of the result, or -1 if it has lost there.
  SPARSEL_DEVICE int64_t place(int64_t batch, int64_t entry, int64_t column) const {
    if (!is_valid_id(entry, entries) || rows_plus_one[entry] == 0) return -1;
    const int64_t at = (batch * sizes.rows + rows_plus_one[entry] - 1) * sizes.width + column;
    return arg[at] == entry ? at : -1;
  }

  const int64_t* arg;
  const int64_t* rows_plus_one;  // 0 for an entry that has won nowhere.
  int64_t entries;
  DenseSizes sizes;
};

/// `rows` has a number for each entry.
Wins find_wins(Call& call, const View& arg, const Array& rows) {
  const Wins wins{arg.data<int64_t>(), rows.data<int64_t>(), rows.size(), DenseSizes(arg)};
  const Check check = call.check("arg");
  auto* rows_plus_one = rows.mutable_data<int64_t>();
  fill_zeros(call, rows);
  for_each(call, arg.size(), [=] __device__(int64_t at) {
    const int64_t entry = wins.arg[at];
    if (!accept_id(check, at, entry, wins.entries + 1) || entry == wins.entries) return;
    rows_plus_one[entry] = at / wins.sizes.width % wins.sizes.rows + 1;
  });
  return wins;
}

/// A group of lanes takes one entry.
template <class T>
SPARSEL_KERNEL(kBlockThreads)
void dot_where_won(Wins wins, const int64_t* col, const T* grad, const T* mat, int64_t n, int lanes,
                   T* out) {
  const int64_t entry = thread_index() / lanes;
  const int lane = threadIdx.x & (lanes - 1);
  const int64_t width = wins.sizes.width;
  const bool exists = entry < wins.entries;
  const bool has_won = exists && wins.rows_plus_one[entry] != 0 && is_valid_id(col[entry], n);
  T total = 0;
  for (int64_t batch = 0; has_won && batch < wins.sizes.batches; ++batch) {
    const T* source = mat + (batch * n + col[entry]) * width;
    for (int64_t column = lane; column < width; column += lanes) {
      const int64_t at = wins.place(batch, entry, column);
      if (at >= 0) total += grad[at] * source[column];
    }
  }
  total = across_lanes(total, lanes, [](T a, T b) { return a + b; });
  if (exists && lane == 0) out[entry] = total;
}

template <class T>
struct WinningTerms {
  SPARSEL_DEVICE T operator()(int64_t batch, int64_t /*row*/, int64_t slot, int64_t column) const {
    const int64_t entry = order[slot];
    const int64_t at = wins.place(batch, entry, column);
    return at < 0 ? 0 : grad[at] * (weights != nullptr ? weights[entry] : 1);
  }

  Wins wins;
  Indices order;
  const T* weights;
  const T* grad;
};

Array sum_wins(Call& call, const Csr& by_column, const std::optional<View>& value, const View& arg,
               const View& grad) {
  const Array rows = allocate<int64_t>(call.context(), by_column.col.size());
  const Wins wins = find_wins(call, arg, rows);
  return visit_dtype<float, double>(grad.dtype(), [&]<class T>(T) {
    const WinningTerms<T> terms{wins, Indices(by_column.col), value ? value->data<T>() : nullptr,
                                grad.data<T>()};
    return reduce_terms<T>(call, Pointers(by_column), grad, Reduce::kSum, terms);
  });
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
  const Array rows = allocate<int64_t>(call.context(), col.size());
  const Wins wins = find_wins(call, arg, rows);
  Array out = call.context().allocate(grad.dtype(), col.shape());
  constexpr int kMostLaneBits = 3;
  const int lanes = 1 << std::min(bits_below(wins.sizes.width), kMostLaneBits);
  visit_dtype<float, double>(grad.dtype(), [&]<class T>(T) {
    launch<dot_where_won<T>>(call.stream(), grid_for(out.size() * lanes), wins, col.data<int64_t>(),
                             grad.data<T>(), mat.data<T>(), mat.shape()[-2], lanes,
                             out.mutable_data<T>());
  });
  return out;
}

Array extreme_mat_grad(Call& call, const View& col, const std::optional<View>& value,
                       const View& arg, const View& grad, int64_t n) {
  const GroupedIds columns = group_positions(call, {call, "col", col, n});
  return sum_wins(call, {columns.ptr, columns.order}, value, arg, grad);
}

Array extreme_mat_grad_by_column(Call& call, const Csr& by_column, const std::optional<View>& value,
                                 const View& arg, const View& grad) {
  check_pointers(call, "colptr", Pointers(by_column));
  check_ids(call, "order", by_column.col, by_column.col.size());
  return sum_wins(call, by_column, value, arg, grad);
}

const Provides<sparsel::sddmm, sddmm> kSddmm;
const Provides<sparsel::extreme_value_grad, extreme_value_grad> kExtremeValueGrad;
const Provides<sparsel::extreme_mat_grad, extreme_mat_grad> kExtremeMatGrad;
const Provides<sparsel::extreme_mat_grad_by_column, extreme_mat_grad_by_column> kByColumn;

}  // namespace sparsel::gpu
