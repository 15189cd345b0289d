#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <boost/context/stack_context.hpp>
#include <cstddef>

namespace sparsel::gpu::emulator {

/// A function with a stack of its own, which it can leave and come back to.
///
/// This is built on Boost's bare switch, as its `fiber` suits AddressSanitizer only by way of
/// ucontext, which is nine times slower.
class Fiber {
 public:
  /// `body` never returns. Destroying the fiber abandons whatever is on its stack.
  explicit Fiber(void (*body)(Fiber&));
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// Runs the body until it calls suspend().
  void resume();
  void suspend();

 private:
  static void enter(boost::context::detail::transfer_t from);

  void (*body_)(Fiber&);
  boost::context::stack_context stack_;
  boost::context::detail::fcontext_t other_side_;
  const void* caller_stack_ = nullptr;
  size_t caller_stack_bytes_ = 0;
};

}  // namespace sparsel::gpu::emulator
