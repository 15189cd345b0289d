#include "card.h"

#include "gpu/runtime.h"
#include "gpu/vendors/api.h"

namespace sparsel::test::card {

using gpu::require_success;

std::string name() {
  gpu::Properties properties{};
  require_success(SPARSEL_API(GetDeviceProperties)(&properties, gpu::runtime::current_device()),
                  "tell its name");
  return properties.name;
}

void* stream() {
  static const gpu::Stream kStream = [] {
    gpu::Stream created = nullptr;
    require_success(SPARSEL_API(StreamCreateWithFlags)(&created, SPARSEL_API(StreamNonBlocking)),
                    "create a stream");
    return created;
  }();
  return kStream;
}

void* allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  void* data = nullptr;
  require_success(SPARSEL_API(Malloc)(&data, bytes), "allocate");
  require_success(SPARSEL_API(MemsetAsync)(data, 0xFF, bytes, static_cast<gpu::Stream>(stream())),
                  "fill memory");
  return data;
}

void release(void* data) {
  // Kernels that use it may still be queued. If one fails, the next wait says so.
  static_cast<void>(SPARSEL_API(DeviceSynchronize)());
  static_cast<void>(SPARSEL_API(Free)(data));
}

}  // namespace sparsel::test::card
