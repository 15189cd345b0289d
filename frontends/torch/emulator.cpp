// Gives CPU tensors to the GPU emulator.
#include "gpu/emulator/memory.h"
#include "library.h"
#include "sparsel/gpu.h"

namespace sparsel::pytorch {
namespace {

class EmulatorContext : public TorchContext {
 public:
  explicit EmulatorContext(Device device) : TorchContext(device, gpu_backend()) {}

  Array allocate(DType dtype, const Shape& shape) override {
    Array array = TorchContext::allocate(dtype, shape);
    gpu::emulator::poison(array.mutable_data(), array.size() * size_of(dtype));
    return array;
  }
};

}  // namespace

const Backend& library_backend() { return gpu_backend(); }

void with_context(Device device, FunctionRef<void(TorchContext&)> body) {
  EmulatorContext context(device);
  body(context);
}

}  // namespace sparsel::pytorch
