// Serves the tensors of torch_musa. NEVER RUN.
#include "call.h"
#include "families.h"
#include "stream_context.h"

namespace sparsel::pytorch {

const char* dispatch_key() { return "PrivateUse1"; }

std::unique_ptr<TorchContext> make_context(Device device) {
  // The first tensor may be the one on the wrong device. Viewing the others will say so.
  if (device.type != aoti_torch_device_type_privateuse1())
    return std::make_unique<TorchContext>(device);
  return std::make_unique<
      StreamContext<MUSAGuardOpaque, aoti_torch_create_musa_guard, aoti_torch_delete_musa_guard,
                    aoti_torch_get_current_musa_stream>>(device);
}

}  // namespace sparsel::pytorch
