// Lets Python handle Ctrl-C and other signals while a long kernel runs.
#pragma once

#include <chrono>
#include <optional>

namespace sparsel::pytorch {

class SignalWatch {
 public:
  /// Now and then runs Python's signal handlers, and throws if one has raised.
  ///
  /// Torch lets no Python exception through a kernel. So this does nothing unless the kernel was
  /// called by `interruptible` of sparsel._ops.native, which raises that exception again.
  void poll();

 private:
  std::optional<std::chrono::steady_clock::time_point> next_;
};

}  // namespace sparsel::pytorch
