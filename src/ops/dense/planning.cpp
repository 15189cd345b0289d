#include "ops/dense/planning.h"

#include <algorithm>

namespace sparsel::dense {

bool broadcast_into(Strides& sizes, int& rank, std::span<const int64_t> shape) {
  for (; rank < std::ssize(shape); ++rank) sizes[Shape::kMaxRank - 1 - rank] = 1;
  int64_t* size = sizes.data() + Shape::kMaxRank - shape.size();
  for (const int64_t given : shape) {
    if (*size == 1) *size = given;
    if (given != *size && given != 1) return false;
    ++size;
  }
  return true;
}

bool broadcast_strides(std::span<const int64_t> shape, std::span<const int64_t> target,
                       Strides& strides) {
  const int64_t missing = std::ssize(target) - std::ssize(shape);
  if (missing < 0) return false;
  uint64_t stride = 1;  // The other sizes of an empty array can overflow it.
  for (int64_t dim = std::ssize(target) - 1; dim >= 0; --dim) {
    const int64_t size = dim < missing ? 1 : shape[dim - missing];
    if (size != 1 && size != target[dim]) return false;
    strides[dim] = size == 1 ? 0 : static_cast<int64_t>(stride);
    stride *= size;
  }
  return true;
}

Nest shallowest_nest(std::span<const int64_t> sizes, std::span<Strides> arrays) {
  Nest nest{.rank = 0, .sizes = {}, .elements = 1};
  for (int dim = 0; dim < std::ssize(sizes); ++dim) {
    if (sizes[dim] == 1) continue;
    const bool merges = nest.rank > 0 && std::ranges::all_of(arrays, [&](const Strides& strides) {
                          return strides[nest.rank - 1] == strides[dim] * sizes[dim];
                        });
    if (!merges) nest.sizes[nest.rank++] = 1;
    nest.sizes[nest.rank - 1] *= sizes[dim];
    nest.elements *= sizes[dim];
    for (Strides& strides : arrays) strides[nest.rank - 1] = strides[dim];
  }
  if (nest.rank == 0) {
    nest.sizes[nest.rank++] = 1;
    for (Strides& strides : arrays) strides[0] = 1;
  }
  return nest;
}

void run_map(Context& context, const MapPlan& plan) { kernel_of<run_map>(context)(context, plan); }

void run_reduce(Context& context, const ReducePlan& plan) {
  kernel_of<run_reduce>(context)(context, plan);
}

void run_copy(Context& context, const CopyPlan& plan) {
  kernel_of<run_copy>(context)(context, plan);
}

void run_product(Context& context, const ProductPlan& plan) {
  kernel_of<run_product>(context)(context, plan);
}

}  // namespace sparsel::dense
