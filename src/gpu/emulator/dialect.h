// Launches and intrinsics in plain C++. Their contracts are in gpu/vendors.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "gpu/emulator/scheduler.h"
#include "gpu/runtime.h"
#include "sparsel/dtype.h"

// NOLINTBEGIN(bugprone-reserved-identifier): these are the names that kernels use.
#define __host__
#define __device__
#define __shared__ static
// NOLINTEND(bugprone-reserved-identifier)

#define SPARSEL_DEVICE inline
#define SPARSEL_KERNEL(...)
#define SPARSEL_UNROLL
#define SPARSEL_UNROLL_FOUR
#define SPARSEL_NO_UNROLL

#include "gpu/vendors/plain.h"

namespace sparsel::gpu {

using dim3 = emulator::Dim3;

inline constexpr const dim3& threadIdx = emulator::position.thread;
inline constexpr const dim3& blockIdx = emulator::position.block;
inline constexpr const dim3& blockDim = emulator::position.threads;
inline constexpr const dim3& gridDim = emulator::position.blocks;

struct Grid {
  dim3 blocks;
  int threads;
  size_t shared_bytes = 0;
  bool early = false;
};

template <auto Kernel, class... Arguments>
void launch(void* /*stream*/, const Grid& grid, const Arguments&... arguments) {
  static_assert((std::is_trivially_copy_constructible_v<Arguments> && ...),
                "a card gets only the bytes of a kernel's arguments");
  static_assert((sizeof(Arguments) + ... + 0) <= 4096, "a card takes 4 KB of arguments");
  emulator::run_grid(grid.blocks, grid.threads, grid.shared_bytes, [&] { Kernel(arguments...); });
}

namespace emulator {

/// Gives this thread the value of another in its group, which is the `lanes` around it.
template <class T>
T read_lane(T value, uint32_t lane, int lanes, Site site) {
  static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));
  const uint32_t first = threadIdx.x & (lanes_per_warp() - 1) & -lanes;
  uint64_t word = 0;
  std::memcpy(&word, &value, sizeof value);
  std::memcpy(&value, meet_warp(word, lanes, site) + first + (lane & (lanes - 1)), sizeof value);
  return value;
}

}  // namespace emulator

namespace device {

using emulator::Site;

inline void sync_block(Site site = Site::current()) { emulator::meet_block(site); }
inline void fence_system() {}
inline int count_bits(uint32_t bits) { return std::popcount(bits); }
inline int lowest_bit(uint64_t bits) { return bits == 0 ? -1 : std::countr_zero(bits); }
inline char* shared_memory() { return emulator::position.shared_memory; }

template <class T>
T shuffle(T value, int lane, int lanes, Site site = Site::current()) {
  return emulator::read_lane(value, lane, lanes, site);
}

template <class T>
T shuffle_xor(T value, int distance, int lanes, Site site = Site::current()) {
  return emulator::read_lane(value, threadIdx.x ^ distance, lanes, site);
}

template <class T>
T shuffle_up(T value, int distance, int lanes, Site site = Site::current()) {
  const int lane = threadIdx.x & (lanes - 1);
  return emulator::read_lane(value, lane < distance ? lane : lane - distance, lanes, site);
}

inline uint64_t ballot(bool vote, Site site = Site::current()) {
  const int lanes = emulator::lanes_per_warp();
  const uint64_t* votes = emulator::meet_warp(vote, lanes, site);
  uint64_t bits = 0;
  for (int lane = 0; lane < lanes; ++lane) bits |= votes[lane] << lane;
  return bits;
}

inline int64_t atomic_min(int64_t* at, int64_t value) {
  return std::exchange(*at, std::min(*at, value));
}

inline int64_t atomic_max(int64_t* at, int64_t value) {
  return std::exchange(*at, std::max(*at, value));
}

inline int64_t atomic_add(int64_t* at, int64_t value) {
  return std::exchange(*at, static_cast<uint64_t>(*at) + value);
}

inline int atomic_add(int* at, int value) {
  return std::exchange(*at, static_cast<uint32_t>(*at) + value);
}

inline int atomic_exchange(int* at, int value) { return std::exchange(*at, value); }

inline float to_float(Float16 half) {
  const uint32_t moved = (half.bits & 0x7FFFU) << 13;
  const float magnitude = moved >= 0x0F800000 ? std::bit_cast<float>(moved | 0x7F800000)
                                              : std::bit_cast<float>(moved) * 0x1p112F;
  return half.bits >> 15 != 0 ? -magnitude : magnitude;
}

inline Float16 to_float16(float value) {
  if (std::isnan(value)) return {0x7FFF};
  const float magnitude = std::min(std::abs(value), 0x1p16F);  // Which comes out as infinity.
  // Adding a number whose last bit is worth a half's last bit rounds to the nearest, ties to even.
  const uint32_t exponent = std::max(std::bit_cast<uint32_t>(magnitude) >> 23, 113U);
  const auto rounder = std::bit_cast<float>((exponent + 13) << 23);
  const uint32_t steps = std::bit_cast<uint32_t>(magnitude + rounder) & 0xFFF;
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  return {static_cast<uint16_t>(sign | (((exponent - 113) << 10) + steps))};
}

}  // namespace device
}  // namespace sparsel::gpu
