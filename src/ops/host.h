// For operators that have no entry in a Backend, as they exist for the CPU only.
#pragma once

#include "ops/errors.h"
#include "sparsel/context.h"

namespace sparsel {

template <class Body>
auto run_on_host(std::string_view name, const Context& context, const Body& body) {
  require(&context.backend() == &cpu_backend(), name, ": needs a context of the CPU back end");
  return run_operator(name, body);
}

}  // namespace sparsel
