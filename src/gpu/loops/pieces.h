// Gather and reduce for terms that a thread has to work out, one column at a time.
//
// Neighbouring threads take neighbouring columns. Rows are cut into pieces, which the loop of
// gather_reduce.h then joins in a fixed order.
#pragma once

#include "gpu/graph/spmm.h"
#include "gpu/indices.h"
#include "ops/dense/formulas.h"

namespace sparsel::gpu {

inline constexpr int kPieceBits = 6;

/// Each row has a piece for every stretch of entries that it touches, and at least one.
SPARSEL_DEVICE int64_t first_piece(const Pointers& pointers, int64_t row) {
  return row + (pointers[row] >> kPieceBits);
}

template <class T, class Term>
SPARSEL_KERNEL(kBlockThreads)
void reduce_pieces(Term term, Pointers pointers, DenseSizes pieces, Reduce reduce, T* out) {
  const int64_t column = thread_index() % pieces.width;
  const int64_t piece = thread_index() / pieces.width % pieces.rows;
  const int64_t batch = thread_index() / pieces.width / pieces.rows;
  if (batch >= pieces.batches) return;
  const int64_t row = partition_point(
      0, pointers.rows - 1, [&](int64_t at) { return first_piece(pointers, at + 1) <= piece; });
  const int64_t begin = clamp((piece - row) << kPieceBits, pointers[row], pointers[row + 1]);
  const int64_t end = clamp((piece - row + 1) << kPieceBits, pointers[row], pointers[row + 1]);
  const T mirror = reduce == Reduce::kMin ? -1 : 1;
  T total = reduce == Reduce::kSum || pointers.length(row) == 0 ? 0 : -HUGE_VAL;
  for (int64_t entry = begin; entry < end; ++entry) {
    const T value = term(batch, row, entry, column) * mirror;
    total = reduce == Reduce::kSum ? total + value : dense::formulas::maximum(total, value);
  }
  out[thread_index()] = total * mirror;
}

/// The sum, min or max of term(batch, row, entry, column) over each row's entries. The result has
/// the batches and the width of `like`, which is not read.
template <class T, class Term>
Array reduce_terms(Call& call, const Pointers& pointers, const View& like, Reduce reduce,
                   const Term& term) {
  const int64_t count = pointers.rows > 0 ? pointers.rows + (pointers.entries >> kPieceBits) : 0;
  const Array pieces = call.context().allocate(like.dtype(), with_rows(like, count));
  if (pieces.size() == 0) {
    return call.context().allocate(like.dtype(), with_rows(like, pointers.rows));
  }
  launch<reduce_pieces<T, Term>>(call.stream(), grid_for(pieces.size()), term, pointers,
                                 DenseSizes(pieces), reduce, pieces.mutable_data<T>());
  const Array starts = allocate<int64_t>(call.context(), pointers.rows + 1);
  auto* start = starts.mutable_data<int64_t>();
  for_each(call, starts.size(),
           [=] __device__(int64_t row) { start[row] = first_piece(pointers, row); });
  return reduce_groups(call, {starts}, pieces, reduce);
}

}  // namespace sparsel::gpu
