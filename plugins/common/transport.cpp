#include "common/transport.h"

#include "net/support/error.h"

namespace sparsel::net {

void Completions::reserve() {
  const std::lock_guard lock(mutex_);
  if (failure_ != HCCL_SUCCESS) throw Error(failure_, "the channel has failed");
  if (outstanding_ == kQueueDepth) throw Error(HCCL_E_AGAIN, "the queue is full");
  ++outstanding_;
}

void Completions::complete(size_t transfers) {
  const std::lock_guard lock(mutex_);
  outstanding_ -= transfers;
  if (outstanding_ == 0) changed_.notify_all();
}

void Completions::notify(uint32_t index) {
  const std::lock_guard lock(mutex_);
  ++notifications_.at(index);
  changed_.notify_all();
}

void Completions::fail(HcommResult result) {
  const std::lock_guard lock(mutex_);
  if (failure_ == HCCL_SUCCESS) failure_ = result;
  changed_.notify_all();
}

template <class Condition>
void Completions::wait(std::unique_lock<std::mutex>& lock, Deadline deadline,
                       const Condition& condition) {
  changed_.wait_until(lock, deadline, [&] { return condition() || failure_ != HCCL_SUCCESS; });
  if (condition()) return;
  throw Error(failure_ == HCCL_SUCCESS ? HCCL_E_TIMEOUT : failure_, "the wait failed");
}

void Completions::wait_for_transfers(Deadline deadline) {
  std::unique_lock lock(mutex_);
  wait(lock, deadline, [&] { return outstanding_ == 0; });
}

void Completions::wait_for_notification(uint32_t index, Deadline deadline) {
  std::unique_lock lock(mutex_);
  wait(lock, deadline, [&] { return notifications_[index] > 0; });
  --notifications_[index];
}

}  // namespace sparsel::net
