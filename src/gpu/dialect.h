// launch(), and the intrinsics in namespace `device`. Kernels use nothing else of a vendor's but
// __device__, __shared__, the thread and block indices, and the functions of <math.h>.
#pragma once

#ifdef SPARSEL_EMULATED
#include "gpu/emulator/dialect.h"
#else
#include "gpu/vendors/dialect.h"
#endif
