
#include "sparsel/bandwidth.h"

#include "ops/backend.h"
#include "ops/checks.h"

namespace sparsel {

Array reverse_cuthill_mckee(Context& context, const Csr& graph) {
  return run_operator<reverse_cuthill_mckee>(context, [&](auto kernel) {
    check_csr(graph);
    return kernel(context, graph);
  });
}

}  // namespace sparsel
