// The entry point of the library that serves CPU tensors.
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
  register_graphs(library);
  register_jagged(library);
  register_tables(library);
}

}  // namespace
}  // namespace sparsel::pytorch
