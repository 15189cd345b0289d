#include "gpu/backend.h"

#include "gpu/runtime.h"
#include "sparsel/gpu.h"

namespace sparsel {

Backend& gpu::growing_backend() noexcept {
  static constinit Backend backend(Backend::Memory::kDevice);
  return backend;
}

const Backend& gpu_backend() { return gpu::growing_backend(); }

/// For python/sparsel/_check/verdicts.py. Null without a driver or a card.
extern "C" SPARSEL_EXPORT const char* sparsel_gpu_describe_devices() {
  try {
    static const std::string kText = gpu::runtime::describe_devices();
    return kText.c_str();
  } catch (const std::runtime_error&) {
    return nullptr;
  }
}

}  // namespace sparsel
