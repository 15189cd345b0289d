#include "cpu/backend.h"

namespace sparsel {

Backend& cpu::growing_backend() noexcept {
  static constinit Backend backend(Backend::Memory::kHost);
  return backend;
}

const Backend& cpu_backend() { return cpu::growing_backend(); }

}  // namespace sparsel
