// The vendor's spelling of launch() and of the intrinsics in namespace `device`. Kernels use
// nothing else but __global__, __device__, __shared__ and the thread and block indices.
#pragma once

#if defined(SPARSEL_EMULATED)
#include "gpu/emulator/dialect.h"
#elif defined(__CUDACC__)
#include "gpu/vendors/cuda_dialect.h"
#else
#error "no header in gpu/vendors suits this compiler"
#endif
