// The memory, threads and stream that operators borrow from their caller.
//
// Every operator checks its arguments. It throws std::out_of_range for a bad id and
// std::invalid_argument for anything else, naming itself, the argument and the value; see
// refusal.h. Operators write only to what they allocate and to a MutableView; a refused call has
// changed nothing. On one instruction set, results repeat bit for bit at any thread count. If
// another thread writes to an argument during a call, the CPU gives any result or an error, but
// stays inside the arrays.
#pragma once

#include "sparsel/array.h"
#include "sparsel/function_ref.h"
#include "sparsel/refusal.h"

namespace sparsel {

class Backend;

SPARSEL_EXPORT const Backend& cpu_backend();

class SPARSEL_EXPORT Context {
 public:
  explicit Context(const Backend& backend = cpu_backend()) : backend_(&backend) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  virtual ~Context();

  /// Uninitialised memory for a result or for scratch. Called on the calling thread only.
  virtual Array allocate(DType dtype, const Shape& shape) = 0;

  /// The most workers that parallel_for may be asked for.
  virtual int threads() const { return 1; }

  /// Calls work(0) to work(workers - 1), in parallel if it can, and waits. `work` never throws.
  virtual void parallel_for(int workers, FunctionRef<void(int)> work);

  /// Called between the tasks of a loop, by worker 0. It may throw to end the operator, and so must
  /// not while one that takes a MutableView runs.
  virtual void check_interrupt() {}

  /// The stream that a GPU back end queues its work on.
  virtual void* stream() const { return nullptr; }

  const Backend& backend() const { return *backend_; }

 private:
  const Backend* backend_;
};

/// A context for programs without a framework: the heap, and threads started for each loop.
class SPARSEL_EXPORT HostContext : public Context {
 public:
  /// Uses every hardware thread.
  HostContext();
  explicit HostContext(int threads);

  Array allocate(DType dtype, const Shape& shape) override;
  int threads() const override { return threads_; }
  void parallel_for(int workers, FunctionRef<void(int)> work) override;

 private:
  int threads_;
};

/// Asks for huge pages under a large fresh allocation, whose page faults can otherwise cost more
/// than the kernel that fills it. For use in Context::allocate.
SPARSEL_EXPORT void advise_huge_pages(void* data, size_t bytes);

}  // namespace sparsel
