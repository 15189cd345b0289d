#include "gpu/emulator/scheduler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "gpu/emulator/fiber.h"
#include "gpu/emulator/memory.h"
#include "ops/errors.h"

namespace sparsel::gpu::emulator {

constinit Position position;

namespace {

constexpr int kMostLanes = 64;

int64_t launches = 0;

struct Thread {
  enum State : uint8_t { kEnded, kAtBarrier, kAtExchange };

  bool is_with(const Thread& other) const {
    if (state != other.state) return false;
    return state == kEnded ||
           (site.line() == other.site.line() && site.column() == other.site.column() &&
            group_lanes == other.group_lanes &&
            (site.file_name() == other.site.file_name() ||
             std::strcmp(site.file_name(), other.site.file_name()) == 0));
  }

  std::string describe() const {
    if (state == kEnded) return joined("thread ", index, " has ended");
    return joined("thread ", index, " is at the ",
                  state == kAtBarrier ? "barrier" : joined("exchange of ", group_lanes, " lanes"),
                  " in ", site.file_name(), ":", site.line());
  }

  uint32_t index = 0;
  State state = kEnded;
  int group_lanes = 0;
  Site site;
  Fiber* fiber = nullptr;
};

template <class... Parts>
void require_of_kernel(bool condition, const Parts&... parts) {
  if (!condition) fail<std::runtime_error>("the GPU emulator stopped a kernel: ", parts...);
}

void require_together(const Thread& one, const Thread& other) {
  if (one.is_with(other)) return;
  require_of_kernel(false, "in block ", position.block.x, ", ", one.describe(), ", but ",
                    other.describe());
}

/// A fiber runs one thread after another, and stays with the first that must wait. So a kernel in
/// which none waits costs one switch for a whole warp.
class Scheduler {
 public:
  void run(Dim3 blocks, int threads, size_t shared_bytes, FunctionRef<void()> kernel) {
    if (idle_.size() < fibers_.size()) {  // An error has left some in the middle of a kernel.
      idle_.clear();
      fibers_.clear();
    }
    std::vector<char> shared_memory(shared_bytes);
    kernel_ = &kernel;
    lanes_ = lanes_per_warp();
    position = {{0, 0, 0}, {}, Dim3(threads), blocks, shared_memory.data()};
    shuffle_threads(threads);

    const uint64_t count = uint64_t{blocks.x} * blocks.y * blocks.z;
    uint64_t stride = random_() % count;
    while (std::gcd(stride, count) != 1) ++stride;
    for (uint64_t done = 0, at = random_() % count; done < count; ++done) {
      at = (at + stride) % count;
      position.block = Dim3(at % blocks.x, at / blocks.x % blocks.y, at / blocks.x / blocks.y);
      poison(shared_memory.data(), shared_bytes);
      run_block();
    }
  }

  void wait(Thread::State state, int group_lanes, Site site) {
    running_->state = state;
    running_->group_lanes = group_lanes;
    running_->site = site;
    running_->fiber->suspend();
  }

  const uint64_t* exchange(uint64_t word, int group_lanes, Site site) {
    brought_[running_->index & (lanes_ - 1)] = word;
    wait(Thread::kAtExchange, group_lanes, site);
    return exchanged_.data();
  }

 private:
  static void work(Fiber& fiber);

  void shuffle_threads(int count) {
    std::vector<int> warps(count / lanes_);
    std::iota(warps.begin(), warps.end(), 0);
    std::shuffle(warps.begin(), warps.end(), random_);
    threads_.resize(count);
    uint32_t flipped = 0;
    for (int at = 0; at < count; ++at) {
      if (at % lanes_ == 0) flipped = random_() % lanes_;
      threads_[at].index = warps[at / lanes_] * lanes_ + (at % lanes_ ^ flipped);
    }
  }

  void run_block() {
    bool started = false;
    do {
      for (size_t first = 0; first < threads_.size(); first += lanes_) {
        run_warp(std::span(threads_).subspan(first, lanes_), started);
        require_together(threads_.front(), threads_[first]);
      }
      started = true;
    } while (threads_.front().state == Thread::kAtBarrier);
  }

  void run_warp(std::span<Thread> warp, bool started) {
    started ? resume(warp) : start(warp);
    for (;; resume(warp)) {
      const Thread& first = warp.front();
      for (const Thread& other : warp) require_together(first, other);
      if (first.state != Thread::kAtExchange) return;
      require_of_kernel(
          std::has_single_bit<unsigned>(first.group_lanes) && first.group_lanes <= lanes_,
          "a warp of ", lanes_, " lanes has no groups of ", first.group_lanes);
      exchanged_ = brought_;
    }
  }

  void start(std::span<Thread> warp) {
    for (unstarted_ = warp; !unstarted_.empty();) {
      if (idle_.empty()) idle_.push_back(&fibers_.emplace_back(work));
      Fiber* fiber = idle_.back();
      idle_.pop_back();
      fiber->resume();
    }
  }

  void resume(std::span<Thread> warp) {
    for (Thread& thread : warp) {
      give_turn(thread);
      thread.fiber->resume();
    }
  }

  void give_turn(Thread& thread) {
    running_ = &thread;
    position.thread.x = thread.index;
  }

  void run_unstarted(Fiber& fiber) {
    while (!unstarted_.empty()) {
      Thread& thread = unstarted_.front();
      unstarted_ = unstarted_.subspan(1);
      thread.fiber = &fiber;
      give_turn(thread);
      (*kernel_)();
      thread.state = Thread::kEnded;
    }
    idle_.push_back(&fiber);
  }

  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.

  const FunctionRef<void()>* kernel_ = nullptr;
  int lanes_ = 0;
  std::vector<Thread> threads_;  // In the order of their turns.
  std::span<Thread> unstarted_;
  Thread* running_ = nullptr;
  std::array<uint64_t, kMostLanes> brought_{};
  std::array<uint64_t, kMostLanes> exchanged_{};
};

/// Made at the first launch and never destroyed, as a thread may still launch while others exit.
Scheduler* scheduler = nullptr;

void Scheduler::work(Fiber& fiber) {
  for (;; fiber.suspend()) scheduler->run_unstarted(fiber);
}

}  // namespace

int lanes_per_warp() {
  static const int kLanes = [] {
    const char* given = std::getenv("SPARSEL_EMULATOR_LANES");
    const std::string_view lanes = given != nullptr && *given != '\0' ? given : "32";
    require(lanes == "32" || lanes == "64", "SPARSEL_EMULATOR_LANES is '", lanes,
            "', but must be 32 or 64");
    return lanes == "32" ? 32 : 64;
  }();
  return kLanes;
}

void run_grid(Dim3 blocks, int threads, size_t shared_bytes, FunctionRef<void()> kernel) {
  // The limits that all vendors' cards share.
  require_of_kernel(std::min({blocks.x, blocks.y, blocks.z}) > 0 && blocks.x <= INT32_MAX &&
                        std::max(blocks.y, blocks.z) <= 65535,
                    "a grid cannot have ", blocks.x, " by ", blocks.y, " by ", blocks.z, " blocks");
  require_of_kernel(threads > 0 && threads <= 1024 && threads % kMostLanes == 0,
                    "a block must have whole warps and at most 1024 threads, but has ", threads);
  require_of_kernel(shared_bytes <= 48 << 10, "a block cannot have ", shared_bytes,
                    " bytes of shared memory");
  const DeviceAccess access;
  ++launches;
  if (scheduler == nullptr) scheduler = new Scheduler;
  scheduler->run(blocks, threads, shared_bytes, kernel);
}

int64_t sparsel_emulator_launches() { return launches; }

void meet_block(Site site) { scheduler->wait(Thread::kAtBarrier, 0, site); }

const uint64_t* meet_warp(uint64_t word, int group_lanes, Site site) {
  return scheduler->exchange(word, group_lanes, site);
}

}  // namespace sparsel::gpu::emulator
