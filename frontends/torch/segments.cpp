// The reductions of rows that name their segment.
#include "binding.h"

namespace sparsel::pytorch {

std::vector<Binding> segment_bindings() { return bind(kSegmentKernels); }

}  // namespace sparsel::pytorch
