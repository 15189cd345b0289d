// Tells whether other threads have lately been worth waiting for.
//
// A thread pool's loop ends only when every thread has turned up. If other processes fill the
// cores, that takes a slice of the scheduler, which is a hundred times a short loop.
#pragma once

#include <chrono>

#include "sparsel/context.h"

namespace sparsel::cpu {

/// About a slice of the scheduler. While the cores are crowded, a loop works alone for this long.
inline constexpr std::chrono::milliseconds kSlice{4};

bool is_crowded();

/// context.parallel_for, which also notes whether the threads gained time or lost it.
void observed_parallel_for(Context& context, int workers, FunctionRef<void(int)> work);

}  // namespace sparsel::cpu
