// The plain data that the kernels behind ops/dense take. See cpu/simd_kernels.h.
//
// Only conversions know every dtype. The other kernels exist once for each arithmetic, whose own
// type is called a scalar here, or once for each element size.
#pragma once

#include "cpu/simd_kernels.h"
#include "ops/dense/map.h"

namespace sparsel::cpu {

/// Consecutive scalars to apply a function to. `out` may be an operand.
struct MapBlock {
  dense::Formula formula;
  int arity;
  int64_t count;
  const void* operands[dense::kMaxOperands];
  /// Whether an operand is one scalar that stands for all.
  bool repeats[dense::kMaxOperands];
  void* out;
};

/// From `count` matrices of [length, width] scalars, whose rows lie `stride` apart, to
/// [count, width].
struct FoldBlock {
  dense::Function combiner;
  int64_t count;
  int64_t length;
  int64_t width;
  int64_t stride;
  int64_t divisor;
  const void* x;
  void* out;
};

struct ArithmeticKernels {
  void (*apply)(const MapBlock&);
  void (*fold)(const FoldBlock&);
  // The elements and the scalars must not overlap.
  void (*load)(DType, const void* elements, int64_t count, void* scalars);
  void (*store)(DType, const void* scalars, int64_t count, void* elements);
};

inline constexpr int kCopyRank = 3;

/// Strides count elements.
struct CopyBlock {
  int element_bytes;
  int64_t sizes[kCopyRank];
  const void* from;
  int64_t from_strides[kCopyRank];
  void* to;
  int64_t to_strides[kCopyRank];
};

/// The rows ids[begin, end), which are valid, of each of `tables` that lie end to end. Widths are
/// bytes, and the results lie end to end too.
struct TakeBlock {
  Table table;
  int64_t tables;
  RawIndices ids;
  int64_t begin;
  int64_t end;
  void* out;
};

struct MatrixVector {
  const float* matrix;
  int64_t rows;
  int64_t columns;
  int64_t stride;
  const float* vector;
  float* sums;
};

struct ArrayKernels {
  ArithmeticKernels floats;
  void (*copy)(const CopyBlock&);
  void (*take_rows)(const TakeBlock&);
  void (*add_dots)(const MatrixVector&);           // sums += matrix @ vector
  void (*add_weighted_rows)(const MatrixVector&);  // sums += vector @ matrix
};

}  // namespace sparsel::cpu
