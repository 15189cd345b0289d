// Runs the pool kernels over the rows of many tables, on all threads.
#pragma once

#include <span>

#include "cpu/loops/row_walk.h"
#include "cpu/tables/simd_kernels.h"

namespace sparsel::cpu {

/// Consecutive rows that read one table. Their results go to the sink or, without one, to `out`.
struct Piece {
  int64_t first_row;
  int64_t end_row;
  RowFormat format;
  Pool pool;
  RowSink sink = {};
  /// Optional: asks for the memory that the sink will touch first, from this row on.
  void (*prefetch)(const void* state, int64_t row) = nullptr;
  float* out = nullptr;
  int64_t out_stride = 0;
};

/// on_bad_id(piece, begin, end) is told of entries among which an id was out of range and skipped.
/// The pieces must be in ascending order.
void pool_pieces(Context& context, const RowWalk& walk, std::span<const Piece> pieces,
                 FunctionRef<void(int64_t, int64_t, int64_t)> on_bad_id);

inline const EmbeddingKernels& embedding_kernels() { return *kernels().embedding; }

}  // namespace sparsel::cpu
