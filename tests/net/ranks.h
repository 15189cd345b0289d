// Runs a test in several processes. The test's own process never loads a plugin or starts a thread.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <span>
#include <vector>

#include "sparsel/collectives.h"

namespace sparsel::net {

/// Runs `body` in `size` processes, with options that let them meet. A rank passes if it returns
/// with no failed expectation, or if it is `victim`, which is killed at the end.
///
/// SPARSEL_NET_PROTOCOL picks the plugin, and SPARSEL_TEST_STREAMS=0 leaves its streams unused.
/// With SPARSEL_TEST_NETWORK=127.0.0. the ranks have the addresses 127.0.0.1, 127.0.0.2 and so on.
void run_ranks(int size, const std::function<void(GroupOptions&)>& body, int victim = -1);

void run_group(int size, const std::function<void(Group&)>& body);

/// SPARSEL_TEST_RANKS, if that is set.
int ranks_or(int usual);

inline void run_alone(const std::function<void()>& body) {
  run_ranks(1, [&](GroupOptions&) { body(); });
}

/// The message of the GroupError that `call` throws. Empty if it throws none.
std::string failure_of(const std::function<void()>& call);

std::string stderr_of(const std::function<void()>& body);

bool contains(const std::string& text, const std::string& part);

template <class T>
Output bytes_of(std::vector<T>& values) {
  return std::as_writable_bytes(std::span(values));
}

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace sparsel::net
