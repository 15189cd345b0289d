// The entry point of the library of operators that run on the host for every back end.
#include "call.h"
#include "families.h"

namespace sparsel::pytorch {

const char* dispatch_key() { return "CPU"; }

std::unique_ptr<TorchContext> make_context(Device device) {
  return std::make_unique<TorchContext>(device);
}

namespace {

__attribute__((constructor)) void on_load() { register_sampling(open_library()); }

}  // namespace
}  // namespace sparsel::pytorch
