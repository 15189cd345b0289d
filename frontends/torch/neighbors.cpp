// The searches in point clouds.
#include "binding.h"

namespace sparsel::pytorch {

template <>
Clouds read(Call& call) {
  return {call.tensor(), call.optional_tensor()};
}

template <>
Search read(Call& call) {
  return {call.integer(), call.number(), call.flag(), call.flag()};
}

std::vector<Binding> neighbor_bindings() { return bind(kNeighborKernels); }

}  // namespace sparsel::pytorch
