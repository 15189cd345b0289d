// Serves CUDA tensors, which is also what torch for ROCm calls its own.
#include "library.h"
#include "stream_context.h"

namespace sparsel::pytorch {

const Backend& library_backend() { return gpu_backend(); }

void with_context(Device device, FunctionRef<void(TorchContext&)> body) {
  using Card = StreamContext<CUDAGuardOpaque, aoti_torch_create_cuda_guard,
                             aoti_torch_delete_cuda_guard, aoti_torch_get_current_cuda_stream>;
  with_card<Card>(aoti_torch_device_type_cuda(), device, body);
}

}  // namespace sparsel::pytorch
