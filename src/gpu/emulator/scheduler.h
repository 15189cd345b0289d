// Runs a grid of GPU threads on the calling thread, one block at a time.
//
// A thread runs until it ends or must wait for others, and a warp until it ends or meets a barrier.
// Blocks, warps and lanes take their turns in another order at each launch. So a kernel that lacks
// a barrier, or counts on an order, gets wrong results at once rather than now and then.
#pragma once

#include <cstddef>
#include <cstdint>
#include <source_location>

#include "sparsel/export.h"
#include "sparsel/function_ref.h"

namespace sparsel::gpu::emulator {

struct Dim3 {
  constexpr Dim3(uint32_t first = 1, uint32_t second = 1, uint32_t third = 1) noexcept
      : x(first), y(second), z(third) {}

  uint32_t x;
  uint32_t y;
  uint32_t z;
};

/// What the thread that is running sees.
struct Position {
  Dim3 thread;
  Dim3 block;
  Dim3 threads;
  Dim3 blocks;
  char* shared_memory = nullptr;
};

extern Position position;

/// 32, or 64 with SPARSEL_EMULATOR_LANES=64.
int lanes_per_warp();

/// Calls `kernel` as each thread, and waits. Throws std::runtime_error for a grid that a card would
/// refuse, and if threads that must meet do not.
void run_grid(Dim3 blocks, int threads, size_t shared_bytes, FunctionRef<void()> kernel);

/// How many grids have run, for tests to see that the emulator did the work.
extern "C" SPARSEL_EXPORT int64_t sparsel_emulator_launches();

using Site = std::source_location;

/// Waits until every thread of the block is at this site.
void meet_block(Site site);

/// Waits until every lane of the warp is at this site, and gives the word that each has brought.
/// `group_lanes` is only checked.
const uint64_t* meet_warp(uint64_t word, int group_lanes, Site site);

}  // namespace sparsel::gpu::emulator
