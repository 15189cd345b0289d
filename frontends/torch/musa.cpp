// Serves the tensors of torch_musa. NEVER RUN.
#include "library.h"
#include "stream_context.h"

namespace sparsel::pytorch {

const Backend& library_backend() { return gpu_backend(); }

void with_context(Device device, FunctionRef<void(TorchContext&)> body) {
  using Card = StreamContext<MUSAGuardOpaque, aoti_torch_create_musa_guard,
                             aoti_torch_delete_musa_guard, aoti_torch_get_current_musa_stream>;
  with_card<Card>(aoti_torch_device_type_privateuse1(), device, body);
}

}  // namespace sparsel::pytorch
