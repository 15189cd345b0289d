// A back end for CPU tensors that has nothing but spmm.
#include "library.h"
#include "ops/backend.h"

namespace sparsel::pytorch {
namespace {

int calls = 0;

Array counted_spmm(Context& context, const Segments& segments, const View& mat, Reduce reduce) {
  ++calls;
  return cpu_backend().find<spmm>()(context, segments, mat, reduce);
}

}  // namespace

extern "C" SPARSEL_EXPORT int one_kernel_calls() { return calls; }

const Backend& library_backend() {
  static const Backend kBackend = [] {
    Backend backend(Backend::Memory::kHost);
    backend.add<spmm>(counted_spmm);
    return backend;
  }();
  return kBackend;
}

void with_context(Device device, FunctionRef<void(TorchContext&)> body) {
  TorchContext context(device, library_backend());
  body(context);
}

}  // namespace sparsel::pytorch
