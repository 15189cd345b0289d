// The boundary between code compiled once and the kernels in simd/, compiled per instruction set.
//
// Only plain data crosses it. An inline function used on both sides would be emitted by both, and
// the linker might keep the copy that this processor cannot run.
#pragma once

#include <cstdint>

#include "sparsel/dtype.h"
#include "sparsel/reduce.h"

namespace sparsel::cpu {

/// The most entries, and the most rows, in one call of a kernel. Longer rows are cut into blocks of
/// this size, so it is part of the order of summation.
inline constexpr int kBlock = 1024;

struct RawIndices {
  const void* data;  // Null stands for 0, 1, 2 and so on.
  bool wide;
};

/// The rows that entries refer to.
struct Table {
  const void* data;
  int64_t rows;
  int64_t width;
};

/// What stays the same through one gather-and-reduce.
struct Gather {
  Table table;
  RawIndices ids;
  const void* weights;  // Null stands for ones.
  RawIndices weight_order;
  int64_t entries;
  Reduce reduce;
  /// Whether the weights are accumulators, and in order, though the table holds a half type.
  bool wide_weights = false;
};

/// Consecutive rows with at most kBlock entries in all.
struct RowBatch {
  int64_t first_entry;
  const int32_t* bounds;  // Row i holds the entries first_entry + [bounds[i], bounds[i + 1]).
  int rows;
  bool partial;  // A block of a long row: its result stays an accumulator, and is not divided.
  void* out;
  int64_t* arg;
};

/// Returns false, with the output unspecified, if an id or a weight's position is out of range.
using ReduceKernel = bool (*)(const Gather&, const RowBatch&);

/// Up to kBlock pairs of rows, with valid ids, whose dot products are wanted.
struct DotBatch {
  Table left;
  Table right;
  int64_t batches;
  const int64_t* left_ids;
  RawIndices right_ids;
  int64_t first_entry;
  int entries;
  int64_t all_entries;
  void* out;
};

using DotKernel = void (*)(const DotBatch&);

struct IdRange {
  int64_t min;
  int64_t max;
};

struct OrderFaults {
  bool descends;
  bool repeats;
};

struct ArrayKernels;
struct DenseKernels;
struct EmbeddingKernels;
struct MessageKernels;
struct NeighborKernels;

struct Kernels {
  const ArrayKernels* arrays;
  const EmbeddingKernels* embedding;
  const NeighborKernels* neighbors;
  const DenseKernels& (*dense)(DType);
  const MessageKernels& (*messages)(DType);
  ReduceKernel (*reduce_kernel)(DType, Reduce, bool with_arg, int64_t width);
  DotKernel (*dot_kernel)(DType, int64_t width);

  // Scans of [begin, end).
  bool (*ids_are_valid)(RawIndices ids, int64_t begin, int64_t end, int64_t bound);
  /// Whether the ids were all in [0, bound) as they were copied.
  bool (*copy_ids)(const int32_t* ids, int64_t count, int64_t bound, int32_t* out);
  IdRange (*id_range)(const int64_t* ids, int64_t begin, int64_t end);
  /// Compares each entry with the next.
  OrderFaults (*order_faults)(const int64_t* row, const int64_t* col, int64_t begin, int64_t end);
  /// The bitwise or of each ptr[i + 1] - ptr[i]; negative if a step or a pointer is.
  int64_t (*or_of_steps)(RawIndices ptr, int64_t begin, int64_t end);
  /// Writes ptr[first + i] - ptr[first] for i up to `count`. Returns whether those ascend from 0.
  bool (*stage_bounds)(RawIndices ptr, int64_t first, int count, int32_t* bounds);
  /// Writes the row of each entry, given that of the first. None is past `last_row`.
  void (*expand_rows)(RawIndices ptr, int64_t row, int64_t last_row, int64_t begin, int64_t end,
                      int64_t* rows);
  /// For each last entry e of a run of equal ids, sets run_ends[ids[e]] to e + 1. Returns false,
  /// having written only between 0 and `limit`, unless ids ascend to at most `limit`.
  bool (*mark_run_ends)(const int64_t* ids, int64_t begin, int64_t end, int64_t limit,
                        int64_t* run_ends);
};

/// The kernels of the instruction set in use.
const Kernels& kernels();

}  // namespace sparsel::cpu
