// How torch gives its device and stream on CUDA.
#include "call.h"
#include "families.h"
#include "sparsel/gpu.h"

namespace sparsel::pytorch {
namespace {

/// Makes the device current for its lifetime, and lends torch's current stream on it.
class CudaContext : public TorchContext {
 public:
  explicit CudaContext(Device device) : TorchContext(device, gpu_backend()) {
    CUDAGuardOpaque* guard = nullptr;
    check_status(aoti_torch_create_cuda_guard(device.index, &guard), "select a device");
    guard_.reset(guard);
    check_status(aoti_torch_get_current_cuda_stream(device.index, &stream_), "give its stream");
  }

  void* stream() const override { return stream_; }

 private:
  std::unique_ptr<CUDAGuardOpaque, int32_t (*)(CUDAGuardOpaque*)> guard_{
      nullptr, aoti_torch_delete_cuda_guard};
  void* stream_ = nullptr;
};

}  // namespace

const char* dispatch_key() { return "CUDA"; }

std::unique_ptr<TorchContext> make_context(Device device) {
  // The first tensor may be the one on the wrong device. Viewing the others will say so.
  if (device.type != aoti_torch_device_type_cuda()) return std::make_unique<TorchContext>(device);
  return std::make_unique<CudaContext>(device);
}

}  // namespace sparsel::pytorch
