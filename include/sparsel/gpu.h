// The GPU back end, which is a library of its own: libsparsel_gpu.
//
// Give it to a Context that allocates on the current device, in the order of its stream().
// Operators queue their work and return, and wait only where the size of a result depends on the
// data.
//
// A kernel skips a bad index and writes it to a record on the device. The next operator that finds
// the record set clears it and throws. With SPARSEL_SYNC_CHECKS=1 every operator waits, and throws
// for its own arguments.
#pragma once

#include "sparsel/context.h"

namespace sparsel {

SPARSEL_EXPORT const Backend& gpu_backend();

}  // namespace sparsel

/// A device whose record is set, or -1. It does not wait. A replayed graph calls no operator, so
/// ask between replays: until one has thrown the fault, that device updates nothing.
extern "C" SPARSEL_EXPORT int sparsel_gpu_device_with_fault();
