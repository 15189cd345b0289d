// What each back end's library supplies. The rest of the glue is the same in all of them.
#pragma once

#include "context.h"

namespace sparsel::pytorch {

/// Its kernels are the ones that torch gets.
const Backend& library_backend();

/// Runs `body` with a context for the device of a call's first tensor.
void with_context(Device device, FunctionRef<void(TorchContext&)> body);

}  // namespace sparsel::pytorch
