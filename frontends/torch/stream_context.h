#pragma once

#include "context.h"
#include "sparsel/gpu.h"

namespace sparsel::pytorch {

/// Makes a card current for its lifetime, and lends torch's current stream on it.
template <class Guard, auto CreateGuard, auto DeleteGuard, auto GetStream>
class StreamContext : public TorchContext {
 public:
  explicit StreamContext(Device device) : TorchContext(device, gpu_backend()) {
    Guard* guard = nullptr;
    check_status(CreateGuard(device.index, &guard), "select a device");
    guard_.reset(guard);
    check_status(GetStream(device.index, &stream_), "give its stream");
  }

  void* stream() const override { return stream_; }

 private:
  std::unique_ptr<Guard, int32_t (*)(Guard*)> guard_{nullptr, DeleteGuard};
  void* stream_ = nullptr;
};

template <class Card>
void with_card(int32_t card_type, Device device, FunctionRef<void(TorchContext&)> body) {
  // The first tensor may be the one on the wrong device. Viewing the others will say so.
  if (device.type != card_type) {
    TorchContext context(device);
    return body(context);
  }
  Card context(device);
  body(context);
}

}  // namespace sparsel::pytorch
