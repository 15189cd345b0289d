// How often each kernel ran and for how long, for `sparsel run --profile` and for tests.
#pragma once

#include <chrono>
#include <string_view>

namespace sparsel::tf {

/// Times one run of a kernel, from its construction to its destruction, if counting is on.
class CountedRun {
 public:
  explicit CountedRun(std::string_view op);
  CountedRun(const CountedRun&) = delete;
  CountedRun& operator=(const CountedRun&) = delete;
  ~CountedRun();

  /// Says that TensorFlow's own kernel served the call, and why.
  void left_to_stock(std::string_view why) { why_ = why; }

 private:
  std::string_view op_;
  std::string_view why_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace sparsel::tf
