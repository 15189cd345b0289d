// Lets Ctrl-C end a wait on any thread.
//
// Python tells only its main thread of a signal, and only between two lines. Under DDP that thread
// waits inside torch, for a collective that another one runs.
#pragma once

#include <stdexcept>

namespace sparsel::net {

struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("the wait was interrupted by Ctrl-C") {}
};

/// Notices each SIGINT that the program handles while this lives. Its handler still runs.
class InterruptWatch {
 public:
  explicit InterruptWatch(bool is_wanted);
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch();

  /// Throws Interrupted if this thread's watch has noticed one.
  static void check();
};

}  // namespace sparsel::net
