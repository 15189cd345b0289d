// Gives CPU tensors to the GPU emulator.
#include "call.h"
#include "families.h"
#include "gpu/emulator/memory.h"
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

const char* dispatch_key() { return "CPU"; }

std::unique_ptr<TorchContext> make_context(Device device) {
  return std::make_unique<EmulatorContext>(device);
}

}  // namespace sparsel::pytorch
