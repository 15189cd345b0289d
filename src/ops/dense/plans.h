// What a back end implements of the dense operators.
//
// A plan is checked, has a result that is not empty, and is plain data, so that a stream can keep a
// copy. Its loop nest is as shallow as it can be: it has no dimension of size 1 unless that is the
// only one, and dimensions that every array walks as one are merged.
#pragma once

#include "ops/dense/copy.h"
#include "ops/dense/indexed.h"
#include "ops/dense/map.h"
#include "ops/dense/reduce.h"

namespace sparsel::dense {

/// The type that a function or a reduction is computed in.
enum class Arithmetic : uint8_t { kFloat, kDouble, kInt64 };

struct Nest {
  int rank;
  std::array<int64_t, Shape::kMaxRank> sizes;
  int64_t elements;
};

struct Source {
  const void* data;
  DType dtype;
};

struct Target {
  void* data;
  DType dtype;
};

/// `out` is row-major. The last stride of an operand is 0 or 1. A kSum has at least two operands.
struct MapPlan {
  Formula formula;
  Arithmetic arithmetic;
  Nest nest;
  int arity;
  std::array<Source, kMaxOperands> operands;
  std::array<Strides, kMaxOperands> strides;
  Target out;
};

/// From [outer, length, inner] to [outer, inner]. Any other set of axes takes several plans.
struct ReducePlan {
  /// Never kMean.
  Reduction reduction;
  Arithmetic arithmetic;
  int64_t outer;
  /// At least 1.
  int64_t length;
  int64_t inner;
  /// What a sum is divided by.
  int64_t divisor;
  /// Whether `out` gets the position of the extreme, and not its value.
  bool locates;
  Source x;
  Target out;
};

/// Strides count elements, from the pointers.
struct CopyPlan {
  Nest nest;
  int element_bytes;
  const void* from;
  Strides from_strides;
  void* to;
  Strides to_strides;
};

/// `count` products of [m, k] and [k, n], after the transposes, with k > 0. The results lie end to
/// end. The factors lie a step of elements apart, which is 0 for one that all products share.
struct ProductPlan {
  DType dtype;
  int64_t count;
  int m;
  int n;
  int k;
  const void* a;
  int64_t a_step;
  bool transpose_a;
  const void* b;
  int64_t b_step;
  bool transpose_b;
  /// May be null.
  const void* bias;
  Formula activation;
  void* out;
};

// Each hands its plan to the context's back end. The kernels of gather and scatter need no plan:
// they get at least one id, which they check even if the other arrays are empty.
SPARSEL_EXPORT void run_map(Context& context, const MapPlan& plan);
SPARSEL_EXPORT void run_reduce(Context& context, const ReducePlan& plan);
SPARSEL_EXPORT void run_copy(Context& context, const CopyPlan& plan);
SPARSEL_EXPORT void run_product(Context& context, const ProductPlan& plan);

}  // namespace sparsel::dense
