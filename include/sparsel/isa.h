/* The instruction set of the CPU kernels: avx512, avx2, neon or baseline. Plain C. */
#pragma once

#include "sparsel/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The one in use: the fastest, or the one that SPARSEL_ISA names. Null if that one cannot run. */
SPARSEL_EXPORT const char* sparsel_instruction_set(void);

/* Those that can run here, fastest first, separated by spaces. */
SPARSEL_EXPORT const char* sparsel_supported_instruction_sets(void);

#ifdef __cplusplus
}
#endif
