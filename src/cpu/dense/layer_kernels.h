// The plain data that the kernels over dense rows take. See cpu/simd_kernels.h.
#pragma once

#include <cstdint>

#include "sparsel/dtype.h"

namespace sparsel::cpu {

/// Consecutive rows to normalize, or to take the gradient of. All but `sums` have one dtype.
struct NormRows {
  int64_t rows;
  int64_t width;
  double epsilon;
  const void* x;
  const void* gamma;
  const void* beta;  // Forward only.
  const void* grad;  // Backward only.
  void* sums;        // Backward only: [2, width] accumulators, for gamma's and beta's gradients.
  void* out;
};

/// An interaction works on matrices whose sizes are padded to a multiple of this many bytes.
inline constexpr int64_t kPaddingBytes = 64;

/// One element of the products of a sample's features, with row >= column.
struct Pair {
  int32_t row;
  int32_t column;
};

/// Consecutive samples to take the interaction of, or its gradient.
struct Samples {
  int64_t count;
  int64_t features;
  int64_t width;
  int64_t padded_features;
  int64_t padded_width;
  const Pair* pairs;
  int64_t pair_count;
  const void* x;
  const void* grad;  // Backward only.
  void* work;        // padded_features * (2 * padded_width + padded_features) accumulators.
  void* out;
};

/// Entries with valid ids, each of which adds a weighted row of `table` to a row of `out`.
struct ScatterBlock {
  int64_t width;
  const void* table;
  void* out;
  int64_t entries = 0;
  const int32_t* keys = nullptr;
  const int32_t* ids = nullptr;
  const void* weights = nullptr;  // Null stands for ones.
  /// If given, each entry's row of `table` times its row of this, which is like `out`, is a dot.
  const void* partner = nullptr;
  void* dots = nullptr;
};

/// out = left @ right. Only `left` may have other strides than those of a row-major matrix.
struct SmallProduct {
  int64_t rows;
  int64_t depth;
  int64_t width;
  const void* left;
  int64_t row_stride;
  int64_t depth_stride;
  const void* right;
  void* out;
};

inline constexpr int64_t kStagedScores = 1 << 13;

/// Consecutive segments, with valid pointers and ids.
struct SoftmaxBlock {
  const int64_t* ptr;
  int64_t segments;
  const int32_t* order;
  int64_t entries;
  int64_t width;
  int64_t staged_rows;
  const float* table;
  float* out;
  float* work;  // staged_rows + 3 rows, and a vector.
};

struct DenseKernels {
  void (*layer_norm)(const NormRows&);
  void (*layer_norm_grad)(const NormRows&);
  void (*interaction)(const Samples&);
  void (*interaction_grad)(const Samples&);
  // Null for half types.
  void (*scatter)(const ScatterBlock&);
  void (*multiply)(const SmallProduct&);
  void (*softmax)(const SoftmaxBlock&);  // For float32.
};

}  // namespace sparsel::cpu
