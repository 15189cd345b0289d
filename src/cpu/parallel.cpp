#include "cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <numeric>

namespace sparsel::cpu {

int worker_count(const Context& context, int64_t tasks) {
  return static_cast<int>(std::clamp<int64_t>(tasks, 1, std::max(1, context.threads())));
}

void parallel_tasks(Context& context, int64_t tasks, FunctionRef<void(int64_t, int)> run) {
  const int workers = worker_count(context, tasks);
  if (workers == 1) {
    for (int64_t task = 0; task < tasks; ++task) run(task, 0);
    return;
  }
  // Each worker starts on a stretch of its own, as a static split would have it: neighbouring tasks
  // share cached rows and output pages. It then helps with the others' stretches.
  struct alignas(64) Stretch {
    std::atomic<int64_t> next;
  };
  std::vector<Stretch> stretches(workers);
  const auto start_of = [&](int stretch) { return tasks * stretch / workers; };
  for (int stretch = 0; stretch < workers; ++stretch) stretches[stretch].next = start_of(stretch);

  std::mutex error_mutex;
  std::exception_ptr error;
  std::atomic<int64_t> failed_task = tasks;
  context.parallel_for(workers, [&](int worker) {
    for (int turn = 0; turn < workers; ++turn) {
      const int stretch = (worker + turn) % workers;
      std::atomic<int64_t>& next = stretches[stretch].next;
      const int64_t end = start_of(stretch + 1);
      for (int64_t task = next++; task < std::min<int64_t>(end, failed_task); task = next++) {
        try {
          run(task, worker);
        } catch (...) {
          const std::lock_guard lock(error_mutex);
          if (task > failed_task) continue;
          error = std::current_exception();
          failed_task = task;
        }
      }
    }
  });
  if (error) std::rethrow_exception(error);
}

Chunks::Chunks(const Context& context, int64_t size, int64_t grain, int64_t per_thread)
    : size_(size), count_(1) {
  const int64_t most = size / std::max<int64_t>(grain, 1);
  const int64_t workers = worker_count(context, most);
  // A multiple of the workers, or the last chunks would leave some of them idle.
  if (workers > 1) count_ = std::min(most / workers, per_thread) * workers;
}

int64_t Chunks::begin(int64_t chunk) const {
  return size_ / count_ * chunk + std::min(chunk, size_ % count_);
}

void parallel_ranges(Context& context, int64_t size, int64_t grain,
                     FunctionRef<void(int64_t, int64_t)> run) {
  if (size == 0) return;
  const Chunks chunks(context, size, grain);
  parallel_tasks(context, chunks.count(),
                 [&](int64_t chunk, int) { run(chunks.begin(chunk), chunks.end(chunk)); });
}

Compaction::Compaction(Context& context, int64_t size, FunctionRef<int64_t(int64_t, int64_t)> count)
    : context_(&context), chunks_(context, size), offsets_(chunks_.count() + 1) {
  parallel_tasks(context, chunks_.count(), [&](int64_t chunk, int) {
    offsets_[chunk + 1] = count(chunks_.begin(chunk), chunks_.end(chunk));
  });
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
}

void Compaction::write(FunctionRef<void(int64_t, int64_t, int64_t)> write) const {
  parallel_tasks(*context_, chunks_.count(), [&](int64_t chunk, int) {
    write(chunks_.begin(chunk), offsets_[chunk], offsets_[chunk + 1]);
  });
}

}  // namespace sparsel::cpu
