#include "gpu/backend.h"

#include "sparsel/gpu.h"

namespace sparsel {

Backend& gpu::growing_backend() noexcept {
  static constinit Backend backend(Backend::Memory::kDevice);
  return backend;
}

const Backend& gpu_backend() { return gpu::growing_backend(); }

}  // namespace sparsel
