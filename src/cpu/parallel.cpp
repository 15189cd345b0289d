#include "cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <numeric>

#include "cpu/crowding.h"

namespace sparsel::cpu {
namespace {

/// Some 50 ms of work, after which an interrupt is noticed.
constexpr int64_t kGrainsInBriefTask = 4096;

/// Each worker starts on a stretch of its own, as a static split would have it: neighbouring tasks
/// share cached rows and output pages. It then helps with the others' stretches.
class SharedTasks {
 public:
  SharedTasks(int64_t first, int64_t end, int workers)
      : first_(first), end_(end), stretches_(workers), failed_task_(end) {
    for (int stretch = 0; stretch < workers; ++stretch) {
      stretches_[stretch].next = start_of(stretch);
    }
  }

  void work(Context& context, int worker, FunctionRef<void(int64_t, int)> run) {
    for (int turn = 0; turn < std::ssize(stretches_); ++turn) {
      const auto stretch = static_cast<int>((worker + turn) % std::ssize(stretches_));
      std::atomic<int64_t>& next = stretches_[stretch].next;
      const int64_t end = start_of(stretch + 1);
      for (int64_t task = next++; task < std::min<int64_t>(end, failed_task_); task = next++) {
        if (worker == 0 && task > first_) attempt(kBeforeAll, [&] { context.check_interrupt(); });
        attempt(task, [&] { run(task, worker); });
      }
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  static constexpr int64_t kBeforeAll = -1;

  struct alignas(64) Stretch {
    std::atomic<int64_t> next;
  };

  int64_t start_of(int stretch) const {
    return first_ + (end_ - first_) * stretch / std::ssize(stretches_);
  }

  template <class Body>
  void attempt(int64_t task, const Body& body) {
    try {
      body();
    } catch (...) {
      const std::lock_guard lock(error_mutex_);
      if (task > failed_task_) return;
      error_ = std::current_exception();
      failed_task_ = task;
    }
  }

  int64_t first_;
  int64_t end_;
  std::vector<Stretch> stretches_;
  std::atomic<int64_t> failed_task_;
  std::mutex error_mutex_;
  std::exception_ptr error_;
};

}  // namespace

int worker_count(const Context& context, int64_t tasks) {
  return static_cast<int>(std::clamp<int64_t>(tasks, 1, std::max(1, context.threads())));
}

void parallel_tasks(Context& context, int64_t tasks, FunctionRef<void(int64_t, int)> run) {
  int64_t first = 0;
  const auto run_alone = [&] {
    if (first > 0) context.check_interrupt();
    run(first++, 0);
  };
  const int workers = worker_count(context, tasks);
  if (workers == 1) {
    while (first < tasks) run_alone();
    return;
  }
  if (is_crowded()) {
    const auto until = std::chrono::steady_clock::now() + kSlice;
    while (first < tasks && std::chrono::steady_clock::now() < until) run_alone();
    if (first == tasks) return;
  }

  SharedTasks shared(first, tasks, workers);
  observed_parallel_for(context, workers, [&](int worker) { shared.work(context, worker, run); });
  shared.rethrow();
}

Chunks::Chunks(const Context& context, int64_t size, int64_t grain, int64_t per_thread)
    : size_(size), count_(1) {
  const int64_t most = size / std::max<int64_t>(grain, 1);
  const int64_t workers = worker_count(context, most);
  // A multiple of the workers, or the last chunks would leave some of them idle.
  if (workers > 1) count_ = std::min(most / workers, per_thread) * workers;
}

Chunks Chunks::brief(const Context& context, int64_t size, int64_t grain, int64_t per_thread) {
  Chunks chunks(context, size, grain, per_thread);
  chunks.count_ = std::max(chunks.count_, size / std::max<int64_t>(grain, 1) / kGrainsInBriefTask);
  return chunks;
}

int64_t Chunks::begin(int64_t chunk) const {
  return size_ / count_ * chunk + std::min(chunk, size_ % count_);
}

void parallel_ranges(Context& context, int64_t size, int64_t grain,
                     FunctionRef<void(int64_t, int64_t)> run) {
  if (size == 0) return;
  const Chunks chunks = Chunks::brief(context, size, grain);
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
