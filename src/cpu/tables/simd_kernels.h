// The embedding kernels' part of the boundary that cpu/simd_kernels.h describes.
#pragma once

#include "cpu/simd_kernels.h"
#include "ops/tables/row_gradients.h"
#include "ops/tables/slices.h"
#include "ops/tables/update_rule.h"
#include "sparsel/embedding.h"

namespace sparsel::cpu {

/// The furthest that an update looks ahead. The list of rows has this many more at its end.
inline constexpr int kUpdateLookahead = 16;

/// A gather-and-reduce into float32, with float32 weights, from rows of any format.
struct Pool {
  Gather gather;   // The table's width is rounded up to whole bytes.
  int64_t stride;  // From one row to the next, in bytes.
  Float8Format float8;
};

/// Takes each reduced row while it is still in the first-level cache.
struct RowSink {
  void (*take)(const void* state, int64_t row, float* values);
  const void* state;
};

struct PoolTarget {
  int64_t stride;  // Between the rows of RowBatch::out, in floats.
  RowSink sink;    // Optional.
  int64_t first_row;
};

/// Skips ids that are out of range, and returns false if there were any.
using PoolKernel = bool (*)(const Pool&, const RowBatch&, const PoolTarget&);

/// The state of a sink that stores rows in another dtype.
struct RowStore {
  void* out;  // Where `first_row` goes.
  int64_t first_row;
  int64_t stride;
  int64_t width;
};

/// The state of a sink that sets out[row] to the dot product with the floats at grad + at[row].
struct RowDot {
  const float* grad;
  const int64_t* at;
  float* out;
  int64_t width;
};

/// The state of a sink that takes the gradient of table row rows[row], or none if that is negative.
struct RowUpdate {
  const int64_t* rows;
  void* weights;
  int64_t width;
  float* first;
  float* second;
  float* row_steps;
  uint64_t random_key;
  Rule rule;
};

struct UpdateKernel {
  decltype(RowSink::take) take;
  void (*prefetch)(const void* state, int64_t row);
};

/// The state of a sink that also needs the terms of each sum. Those of group g start at the
/// elements places[ptr[g]] to places[ptr[g + 1] - 1] of `grad`.
struct SliceUpdate {
  RowUpdate table;
  RawIndices ptr;
  RawIndices places;
  const float* grad;
  SliceRule rule;
};

struct SliceKernel {
  UpdateKernel with_gradient;
  /// For the elements [begin, end) of rows that have no gradient. Null if those stay as they are.
  void (*without_gradient)(const SliceUpdate&, int64_t begin, int64_t end);
};

/// A StepRule, and the arrays that it changes. A state that is not given is null.
struct StepTarget {
  float* weights;
  float* mean;
  float* squares;
  float* extra;
  float rate;
  float sign;
  float decay;
  float kept;
  float eps;
  float momentum;
  float gain;
  float square_kept;
  float square_gain;
  float root_scale;
  bool nesterov;
  bool flushes;  // Whether subnormal numbers count as zero.
};

/// `count` rows of `width` elements or, without rows, as many elements from `start` on.
struct StepSpans {
  const int64_t* rows = nullptr;
  int64_t count = 1;
  int64_t start = 0;
  int64_t width;
  const float* grad;  // Span after span.
};

using StepKernel = void (*)(const StepTarget&, const StepSpans&);

struct EmbeddingKernels {
  PoolKernel (*pool_kernel)(RowFormat, int64_t width);
  decltype(RowSink::take) (*store_kernel)(DType);
  decltype(RowSink::take) dot;
  UpdateKernel (*update_kernel)(DType, Method);
  /// Stores the gradient itself.
  UpdateKernel (*assign_kernel)(DType);
  SliceKernel (*slice_kernel)(SliceMethod);
  StepKernel (*step_kernel)(StepMethod);
  /// `codes` and `headers` are those of the first row.
  void (*quantize)(Table rows, DType, int bits, uint8_t* codes, uint8_t* headers, int64_t stride);
};

}  // namespace sparsel::cpu
