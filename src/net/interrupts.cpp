#include "net/interrupts.h"

#include <atomic>
#include <csignal>
#include <optional>

namespace sparsel::net {
namespace {

using SignalHandler = void (*)(int);

std::atomic<SignalHandler> programs_handler = nullptr;
std::atomic<unsigned> interrupts = 0;
thread_local std::optional<unsigned> interrupts_before;

void count_interrupt(int number) {
  ++interrupts;
  programs_handler.load()(number);
}

/// Python sets its one handler anew at each `signal.signal`. Any later one may itself call ours,
/// and so is left in place.
void precede_handler() {
  struct sigaction action{};
  if (sigaction(SIGINT, nullptr, &action) != 0 || (action.sa_flags & SA_SIGINFO) != 0) return;
  const SignalHandler current = action.sa_handler;
  if (current == SIG_DFL || current == SIG_IGN || current == count_interrupt) return;
  SignalHandler first = nullptr;
  if (!programs_handler.compare_exchange_strong(first, current) && first != current) return;
  action.sa_handler = count_interrupt;
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

InterruptWatch::InterruptWatch(bool is_wanted) {
  if (!is_wanted) return;
  interrupts_before = interrupts.load();
  precede_handler();
}

InterruptWatch::~InterruptWatch() { interrupts_before.reset(); }

void InterruptWatch::check() {
  if (interrupts_before && *interrupts_before != interrupts) throw Interrupted();
}

}  // namespace sparsel::net
