#include "cpu/sampling/bandwidth.h"

#include "ops/checks.h"
#include "ops/host.h"

namespace sparsel {

Array reverse_cuthill_mckee(Context& context, const Csr& graph) {
  return run_on_host("reverse_cuthill_mckee", context, [&] {
    check_csr(graph);
    return cpu::reverse_cuthill_mckee(context, graph);
  });
}

}  // namespace sparsel
