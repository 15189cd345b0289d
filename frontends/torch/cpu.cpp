// The entry point of the library that serves CPU tensors.
#include "call.h"
#include "operators.h"

namespace sparsel::pytorch {

std::unique_ptr<TorchContext> make_context(Device device) {
  return std::make_unique<TorchContext>(device);
}

namespace {

__attribute__((constructor)) void on_load() { register_operators("CPU"); }

}  // namespace
}  // namespace sparsel::pytorch
