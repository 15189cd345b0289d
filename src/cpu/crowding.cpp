#include "cpu/crowding.h"

#include <algorithm>
#include <atomic>

namespace sparsel::cpu {
namespace {

using namespace std::chrono_literals;

/// About a slice of the scheduler. A longer wait is more likely one for a long task.
constexpr Clock::duration kSlice = 4ms;
constexpr Clock::duration kMostCredit = 4 * kSlice;
/// Enough to wake threads that have gone to sleep.
constexpr Clock::duration kMostDebt = 1ms;
/// So finding out whether the cores are still crowded takes 2% of the time.
constexpr int kRestPerWait = 50;

// Callers may overwrite each other's notes, which only delays a decision.
std::atomic<Clock::duration> balance{};
std::atomic<Clock::time_point> crowded_until{};

}  // namespace

Clock::time_point alone_until(Clock::time_point now) {
  return now < crowded_until.load(std::memory_order_relaxed) ? now + kSlice : now;
}

void record_help(Clock::duration spared, Clock::duration waited) {
  Clock::duration total =
      balance.load(std::memory_order_relaxed) + std::max(spared - waited, -kSlice);
  if (total < -kMostDebt) {
    crowded_until.store(Clock::now() - kRestPerWait * total, std::memory_order_relaxed);
    total = {};
  }
  balance.store(std::min(total, kMostCredit), std::memory_order_relaxed);
}

}  // namespace sparsel::cpu
