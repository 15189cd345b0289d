// Orderings that bring entries close to the diagonal.
#pragma once

#include "sparsel/context.h"
#include "sparsel/sparse.h"

namespace sparsel {

/// The nodes of a symmetric graph in reverse Cuthill-McKee order. Each component starts from its
/// node of least degree, a loop counts twice, and ties go by id. Needs the CPU back end.
SPARSEL_EXPORT Array reverse_cuthill_mckee(Context& context, const Csr& graph);

}  // namespace sparsel
