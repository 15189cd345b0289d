// Serves CPU tensors.
#include "library.h"

namespace sparsel::pytorch {

const Backend& library_backend() { return cpu_backend(); }

void with_context(Device device, FunctionRef<void(TorchContext&)> body) {
  TorchContext context(device);
  body(context);
}

}  // namespace sparsel::pytorch
