// Loops beside busy cores and interrupts. Crowding is remembered for a while, so this file is last.
#include <gtest/gtest.h>

#include <chrono>
#include <stdexcept>
#include <thread>

#include "cases.h"

namespace sparsel::test {
namespace {

TEST(Threads, AnInterruptEndsAnOperator) {
  struct Interrupted : HostContext {
    using HostContext::HostContext;
    void parallel_for(int workers, FunctionRef<void(int)> work) override {
      for (int worker = 0; worker < workers; ++worker) work(worker);
    }
    void check_interrupt() override { throw std::runtime_error("interrupted"); }
  } context(2);
  EXPECT_EQ(message_of<std::runtime_error>([&] { ptr2ind(context, Ids{0, 2'000'000}, 2'000'000); }),
            "interrupted");
}

TEST(Threads, ShortCallsStopWaitingForThreadsThatComeLate) {
  struct Crowded : HostContext {
    using HostContext::HostContext;
    void parallel_for(int workers, FunctionRef<void(int)> work) override {
      work(0);
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      ++waits;
      for (int worker = 1; worker < workers; ++worker) work(worker);
    }
    int waits = 0;
  } context(4);
  constexpr int kCalls = 60;
  const Ids lengths(400'000, 1);
  for (int call = 0; call < kCalls; ++call) {
    const Array sums = cumsum(context, lengths, Scan::kInclusive);
    ASSERT_EQ(sums.data<int64_t>()[sums.size() - 1], sums.size());
  }
  EXPECT_LT(context.waits, kCalls / 2);
}

}  // namespace
}  // namespace sparsel::test
