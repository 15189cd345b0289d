// Spreads work over the context's threads.
#pragma once

#include <vector>

#include "sparsel/context.h"

namespace sparsel::cpu {

/// Entries in a task of a loop that spends a nanosecond or two on each: enough to pay for a thread.
inline constexpr int64_t kGrain = int64_t{1} << 13;

/// How many workers parallel_tasks will use.
int worker_count(const Context& context, int64_t tasks);

/// Runs run(task, worker) for every task. Workers take tasks from counters. If tasks throw, the
/// error of the first is rethrown, so that it does not depend on timing. While the cores are
/// crowded, a short loop runs on worker 0 alone.
void parallel_tasks(Context& context, int64_t tasks, FunctionRef<void(int64_t, int)> run);

/// [0, size) in nearly equal chunks of at least `grain`, a few for each thread.
class Chunks {
 public:
  Chunks(const Context& context, int64_t size, int64_t grain = kGrain, int64_t per_thread = 8);

  /// The same, but more of them if each would keep an interrupt waiting.
  static Chunks brief(const Context& context, int64_t size, int64_t grain, int64_t per_thread = 8);

  int64_t count() const { return count_; }
  int64_t begin(int64_t chunk) const;
  int64_t end(int64_t chunk) const { return begin(chunk + 1); }

 private:
  int64_t size_;
  int64_t count_;
};

/// Runs run(begin, end) over [0, size) in chunks.
void parallel_ranges(Context& context, int64_t size, int64_t grain,
                     FunctionRef<void(int64_t, int64_t)> run);

/// The two passes of a loop whose output size depends on the data: count, then write.
class Compaction {
 public:
  /// count(begin, end) tells how many outputs that range gives.
  Compaction(Context& context, int64_t size, FunctionRef<int64_t(int64_t, int64_t)> count);

  int64_t total() const { return offsets_.back(); }

  /// Runs write(begin, first_output, end_output) for each range.
  void write(FunctionRef<void(int64_t, int64_t, int64_t)> write) const;

 private:
  Context* context_;
  Chunks chunks_;
  std::vector<int64_t> offsets_;
};

}  // namespace sparsel::cpu
