#pragma once

#include "sparsel/bandwidth.h"

namespace sparsel::cpu {

Array reverse_cuthill_mckee(Context& context, const Csr& graph);

}  // namespace sparsel::cpu
