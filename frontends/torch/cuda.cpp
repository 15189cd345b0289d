// Serves CUDA tensors, which is also what torch for ROCm calls its own.
#include "call.h"
#include "families.h"
#include "stream_context.h"

namespace sparsel::pytorch {

const char* dispatch_key() { return "CUDA"; }

std::unique_ptr<TorchContext> make_context(Device device) {
  // The first tensor may be the one on the wrong device. Viewing the others will say so.
  if (device.type != aoti_torch_device_type_cuda()) return std::make_unique<TorchContext>(device);
  return std::make_unique<
      StreamContext<CUDAGuardOpaque, aoti_torch_create_cuda_guard, aoti_torch_delete_cuda_guard,
                    aoti_torch_get_current_cuda_stream>>(device);
}

}  // namespace sparsel::pytorch
