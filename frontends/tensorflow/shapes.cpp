#include "shapes.h"

#include "abi.h"
#include "ops/errors.h"
#include "status.h"
#include "tensorflow/c/ops.h"

namespace sparsel::tf {
namespace {

using ShapeHandle = std::unique_ptr<TF_ShapeHandle, decltype(&TF_DeleteShapeHandle)>;
using SizeHandle = std::unique_ptr<TF_DimensionHandle, decltype(&TF_DeleteDimensionHandle)>;

ShapeHandle own(TF_ShapeHandle* shape) { return {shape, TF_DeleteShapeHandle}; }

ShapeHandle input_shape(TF_ShapeInferenceContext* context, int index) {
  const Status status;
  ShapeHandle shape = own(TF_NewShapeHandle());
  TF_ShapeInferenceContextGetInput(context, index, shape.get(), status.get());
  status.check();
  return shape;
}

void set_output(TF_ShapeInferenceContext* context, int index, const ShapeHandle& shape) {
  const Status status;
  TF_ShapeInferenceContextSetOutput(context, index, shape.get(), status.get());
  status.check();
}

}  // namespace

int64_t agreed(const char* what, int64_t size, int64_t other) {
  require(size == kUnknown || other == kUnknown || size == other, "the inputs disagree on ", what,
          ": ", size, " and ", other);
  return std::max(size, other);
}

int Shapes::inputs() const { return static_cast<int>(TF_ShapeInferenceContextNumInputs(context_)); }

std::optional<Sizes> Shapes::input(int index) const {
  const ShapeHandle shape = input_shape(context_, index);
  if (TF_ShapeInferenceContextRankKnown(context_, shape.get()) == 0) return std::nullopt;
  Sizes sizes(TF_ShapeInferenceContextRank(context_, shape.get()));
  const SizeHandle size(TF_NewDimensionHandle(), TF_DeleteDimensionHandle);
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    TF_ShapeInferenceContextDim(context_, shape.get(), dim, size.get());
    // Grappler names unknown sizes by numbers below -1.
    sizes[dim] = std::max(TF_DimensionHandleValue(size.get()), kUnknown);
  }
  return sizes;
}

Sizes Shapes::input(int index, int rank) const {
  Sizes sizes = input(index).value_or(Sizes(rank, kUnknown));
  require(std::ssize(sizes) == rank, "input ", index, " must have ", rank, " dimensions, but has ",
          std::ssize(sizes));
  return sizes;
}

std::vector<int64_t> Shapes::integers(const char* attribute) const {
  return integers_attribute(context_, attribute);
}

void Shapes::set(int output, const Sizes& sizes) {
  const Status status;
  const ShapeHandle shape = own(TF_ShapeInferenceContextScalar(context_));
  for (const int64_t size : sizes) {
    const ShapeHandle next = own(TF_ShapeInferenceContextVectorFromSize(context_, size));
    TF_ShapeInferenceContextConcatenateShapes(context_, shape.get(), next.get(), shape.get(),
                                              status.get());
    status.check();
  }
  set_output(context_, output, shape);
}

void Shapes::set_like(int output, int input) {
  set_output(context_, output, input_shape(context_, input));
}

}  // namespace sparsel::tf
