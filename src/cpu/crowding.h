// Tells whether other threads have lately been worth waiting for.
//
// A thread pool's loop ends only when every thread has turned up. If other processes fill the
// cores, that takes a slice of the scheduler, which is a hundred times a short loop.
#pragma once

#include <chrono>

namespace sparsel::cpu {

using Clock = std::chrono::steady_clock;

/// Until when a loop that starts at `now` should keep to its own thread. It is `now` unless the
/// cores are crowded.
Clock::time_point alone_until(Clock::time_point now);

/// Takes note of the work that other threads spared a loop's caller, and of its wait for them.
void record_help(Clock::duration spared, Clock::duration waited);

}  // namespace sparsel::cpu
