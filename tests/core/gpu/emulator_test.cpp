// Kernels with planted faults, each of which the emulator must bring to light.
#include <gtest/gtest.h>

#include <numeric>

#include "gpu/emulator/memory.h"
#include "gpu/threads.h"

namespace sparsel::gpu {
namespace {

constexpr int kThreads = 128;
using Numbers = std::vector<int>;

/// Runs body(out) in each thread of a grid, where `out` has a number for each thread of a block.
template <class Body>
Numbers run(const Body& body, const Grid& grid = {1, kThreads, kThreads * sizeof(int)}) {
  const std::unique_ptr<void, void (*)(void*)> out(emulator::allocate(kThreads * sizeof(int)),
                                                   emulator::release);
  emulator::run_grid(grid.blocks, grid.threads, grid.shared_bytes,
                     [&] { body(static_cast<int*>(out.get())); });
  Numbers numbers(kThreads);
  runtime::copy_to_host(numbers.data(), out.get(), kThreads * sizeof(int), nullptr);
  runtime::wait_for_stream(nullptr);
  return numbers;
}

template <class Body>
void expect_stop(const char* words, const Body& body, const Grid& grid = {1, kThreads}) {
  try {
    run(body, grid);
    ADD_FAILURE() << "the kernel ran to its end";
  } catch (const std::runtime_error& error) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, words, error.what());
  }
}

int* shared() { return reinterpret_cast<int*>(device::shared_memory()); }
int me() { return static_cast<int>(threadIdx.x); }

template <class Function>
Numbers tabulate(const Function& function) {
  Numbers numbers(kThreads);
  for (int at = 0; at < kThreads; ++at) numbers[at] = function(at);
  return numbers;
}

/// Each thread reads what the one `distance` away has written.
Numbers swap_through_shared_memory(int distance, bool with_barrier) {
  return run([&](int* out) {
    shared()[me()] = me();
    if (with_barrier) device::sync_block();
    out[me()] = shared()[me() ^ distance];
  });
}

TEST(Emulator, ExchangesWithinGroups) {
  for (int lanes = 2; lanes <= warp_lanes(); lanes *= 2) {
    EXPECT_EQ(run([&](int* out) { out[me()] = device::shuffle(me(), 1, lanes); }),
              tabulate([&](int at) { return at / lanes * lanes + 1; }));
    EXPECT_EQ(run([&](int* out) { out[me()] = device::shuffle_xor(me(), lanes / 2, lanes); }),
              tabulate([&](int at) { return at ^ lanes / 2; }));
    EXPECT_EQ(run([&](int* out) { out[me()] = device::shuffle_up(me(), 1, lanes); }),
              tabulate([&](int at) { return at % lanes == 0 ? at : at - 1; }));
  }
}

TEST(Emulator, RunsEachBlockOnceInChangingOrder) {
  const auto order_of_blocks = [] {
    int turn = 0;
    const auto body = [&](int* out) {
      if (me() == 0) out[turn++] = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    };
    return run(body, {dim3(8, 4, 4), kThreads});
  };
  Numbers first = order_of_blocks();
  EXPECT_NE(first, order_of_blocks());
  std::sort(first.begin(), first.end());
  EXPECT_EQ(first, tabulate([](int at) { return at; }));
}

TEST(Emulator, RoundsHalvesAsCardsDo) {
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const float low = device::to_float(Float16{bits});
    const float high = bits == 0x7BFF ? 0x1p16F : device::to_float(Float16{uint16_t(bits + 1)});
    const float middle = (low + high) / 2;
    ASSERT_EQ(device::to_float16(-low).bits, bits | 0x8000);
    ASSERT_EQ(device::to_float16(middle).bits, bits + bits % 2);
    ASSERT_EQ(device::to_float16(std::nextafter(middle, low)).bits, bits);
    ASSERT_EQ(device::to_float16(std::nextafter(middle, high)).bits, bits + 1);
  }
  EXPECT_EQ(device::to_float(Float16{1}), 0x1p-24F);
  EXPECT_EQ(device::to_float(Float16{0x7BFF}), 65504);
}

TEST(PlantedFault, MissingBarrier) {
  for (const int distance : {1, 64}) {
    const Numbers right = tabulate([&](int at) { return at ^ distance; });
    EXPECT_EQ(swap_through_shared_memory(distance, true), right);
    EXPECT_NE(swap_through_shared_memory(distance, false), right);
  }
}

TEST(PlantedFault, ReturnBeforeBarrier) {
  for (const int survivors : {5, 64}) {
    expect_stop("has ended", [&](int*) {
      if (me() < survivors) device::sync_block();
    });
  }
}

TEST(PlantedFault, DifferentBarriers) {
  expect_stop("is at the barrier in", [](int*) {
    if (me() < 64) device::sync_block();
    if (me() >= 64) device::sync_block();
  });
}

TEST(PlantedFault, DivergentShuffle) {
  expect_stop("exchange of 32 lanes", [](int* out) {
    if (me() % 2 == 0) out[me()] = device::shuffle_xor(me(), 2, 32);
  });
  expect_stop("exchange of 32 lanes", [](int* out) {
    out[me()] = me() % 2 == 0 ? device::shuffle(1, 0, 32) : device::shuffle(2, 0, 32);
  });
}

TEST(PlantedFault, GroupThatNoWarpHas) {
  for (const int lanes : {24, 2 * warp_lanes()}) {
    expect_stop("has no groups of", [&](int* out) { out[me()] = device::shuffle(me(), 0, lanes); });
  }
}

TEST(PlantedFault, BallotKeptIn32Bits) {
  const Numbers votes = run([](int* out) {
    out[me()] = device::count_bits(static_cast<uint32_t>(device::ballot(true)));
  });
  EXPECT_EQ(votes[0] == warp_lanes(), warp_lanes() == 32);
  EXPECT_EQ(run([](int* out) { out[me()] = std::popcount(device::ballot(true)); })[0],
            warp_lanes());
}

TEST(PlantedFault, ReadOfFreshMemory) {
  const Numbers seen = run([](int* out) {
    float from_shared = 0;
    float from_global = 0;
    std::memcpy(&from_shared, shared() + me(), sizeof(float));
    std::memcpy(&from_global, out + me(), sizeof(float));
    out[me()] = std::isnan(from_shared) && std::isnan(from_global) ? 1 : 0;
  });
  EXPECT_EQ(seen, Numbers(kThreads, 1));
}

TEST(PlantedFault, MissingWait) {
  const int on_device = 7;
  int on_host = 0;
  runtime::copy_to_host(&on_host, &on_device, sizeof on_host, nullptr);
  EXPECT_NE(on_host, 7);
  runtime::wait_for_stream(nullptr);
  EXPECT_EQ(on_host, 7);
}

TEST(PlantedFault, GridThatACardRefuses) {
  const auto nothing = [](int*) {};
  expect_stop("0 by 1 by 1 blocks", nothing, {0, kThreads});
  expect_stop("1 by 65536 by 1 blocks", nothing, {dim3(1, 65536), kThreads});
  expect_stop("at most 1024 threads", nothing, {1, 2048});
  expect_stop("bytes of shared memory", nothing, {1, kThreads, 50'000});
}

#ifdef __SANITIZE_ADDRESS__
TEST(PlantedFault, GlobalOverrun) {
  EXPECT_DEATH(run([](int* out) { out[me() + 1] = 0; }), "heap-buffer-overflow");
}

TEST(PlantedFault, SharedOverrun) {
  const auto body = [](int*) {
    device::sync_block();
    shared()[me() + 1] = 0;
  };
  EXPECT_DEATH(run(body), "heap-buffer-overflow");
}

TEST(PlantedFault, MisalignedVector) {
  struct alignas(16) Vector {
    int parts[4];
  };
  const auto body = [](int* out) {
    out[0] = device::load_constant(reinterpret_cast<Vector*>(out + 1)).parts[0];
  };
  EXPECT_DEATH(run(body), "misaligned address");
}

TEST(PlantedFault, HostReadsDeviceMemory) {
  EXPECT_DEATH(std::exit(*static_cast<int*>(runtime::allocate_on_device(4))), "use-after-poison");
}
#endif

}  // namespace
}  // namespace sparsel::gpu
