#include "cpu/crowding.h"

#include <algorithm>
#include <atomic>
#include <ctime>

namespace sparsel::cpu {
namespace {

using namespace std::chrono_literals;

using Clock = std::chrono::steady_clock;

/// Enough to wake threads that have gone to sleep.
constexpr Clock::duration kMostDebt = 1ms;
/// So finding out whether the cores are still crowded takes 2% of the time.
constexpr int kRestPerLoss = 50;
/// A longer loss is more likely a stop of the whole process.
constexpr Clock::duration kMostLoss = 10 * kSlice;
constexpr Clock::duration kSuspicion = 1s;

// Callers may overwrite each other's notes, which only delays a decision.
constinit std::atomic<Clock::duration> balance{};
// NOLINTBEGIN(bugprone-throwing-static-initialization): they are constant
constinit std::atomic<Clock::time_point> suspicious_until{};
constinit std::atomic<Clock::time_point> crowded_until{};
// NOLINTEND(bugprone-throwing-static-initialization)

Clock::duration time_on_core() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

void record(Clock::duration gain, Clock::time_point now) {
  // One loss may be a hiccup, so only a loss that soon follows a rest counts in full.
  const bool persists = now < crowded_until.load() + kSuspicion;
  Clock::duration total = balance.load() + std::max(gain, persists ? -kMostLoss : -kSlice);
  if (total < -kMostDebt) {
    crowded_until = now - kRestPerLoss * total;
    suspicious_until = crowded_until.load() + kSuspicion;
    total = {};
  }
  balance = std::min<Clock::duration>(total, kSlice);
}

}  // namespace

bool is_crowded() { return Clock::now() < crowded_until.load(); }

void observed_parallel_for(Context& context, int workers, FunctionRef<void(int)> work) {
  // Only a thread's own clock tells a long task from a lost core. Reading it takes a microsecond,
  // so that is done only after a wait.
  const Clock::time_point start = Clock::now();
  const bool is_suspicious = start < suspicious_until.load();
  Clock::duration own_time{};
  std::atomic<Clock::rep> on_cores = 0;
  context.parallel_for(workers, [&](int worker) {
    const Clock::time_point begin = worker == 0 ? Clock::now() : start;
    const Clock::duration before = is_suspicious ? time_on_core() : Clock::duration{};
    work(worker);
    if (is_suspicious) on_cores += (time_on_core() - before).count();
    if (worker == 0) own_time = Clock::now() - begin;
  });
  const Clock::time_point end = Clock::now();
  if (end - start - own_time > kMostDebt)
    suspicious_until = std::max(end, crowded_until.load()) + kSuspicion;
  if (is_suspicious) record(Clock::duration(on_cores) - (end - start), end);
}

}  // namespace sparsel::cpu
