// The entry point of the library of operators that run on the host for every back end.
#include <cstdlib>

#include "call.h"
#include "families.h"

namespace sparsel::pytorch {

const char* dispatch_key() { return "CPU"; }

std::unique_ptr<TorchContext> make_context(Device device) {
  return std::make_unique<TorchContext>(device);
}

namespace {

__attribute__((constructor)) void on_load() {
  TorchLibraryOpaque* library = open_library();
  register_sampling(library);
  // The emulator has walks of its own, and it serves CPU tensors too.
  const char* backend = std::getenv("SPARSEL_BACKEND");
  if (backend == nullptr || std::string_view(backend) != "gpu-emulator") register_walks(library);
}

}  // namespace
}  // namespace sparsel::pytorch
