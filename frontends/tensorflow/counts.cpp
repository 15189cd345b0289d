#include "counts.h"

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "sparsel/export.h"

namespace sparsel::tf {
namespace {

using Clock = std::chrono::steady_clock;

struct Total {
  int64_t calls = 0;
  std::chrono::duration<double> time{};
};

/// By operator, and by why the stock kernel served it.
using Totals = std::map<std::pair<std::string, std::string>, Total>;

std::atomic<bool> is_counting = false;
std::mutex totals_mutex;

/// Never destroyed: an input pipeline's threads may run kernels while the process exits.
Totals& totals() {
  static auto* const kTotals = new Totals();
  return *kTotals;
}

}  // namespace

CountedRun::CountedRun(std::string_view op)
    : op_(op), start_(is_counting ? Clock::now() : Clock::time_point()) {}

CountedRun::~CountedRun() {
  if (start_ == Clock::time_point()) return;
  const auto time = Clock::now() - start_;
  const std::lock_guard lock(totals_mutex);
  Total& total = totals()[{std::string(op_), std::string(why_)}];
  ++total.calls;
  total.time += time;
}

/// Reports what has run since the last call, and starts counting if this is the first.
extern "C" SPARSEL_EXPORT void sparsel_tensorflow_take_counts(
    void (*report)(const char* op, const char* why, int64_t calls, double seconds)) {
  is_counting = true;
  Totals taken;
  {
    const std::lock_guard lock(totals_mutex);
    taken.swap(totals());
  }
  for (const auto& [row, total] : taken) {
    report(row.first.c_str(), row.second.c_str(), total.calls, total.time.count());
  }
}

}  // namespace sparsel::tf
