// What a plugin supplies to carry one channel's one-sided operations.
#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "common/registry.h"
#include "net/support/posix.h"
#include "sparsel/net/types.h"

namespace sparsel::net {

/// How much may be posted and not yet complete.
inline constexpr size_t kQueueDepth = 256;
inline constexpr uint32_t kNoNotify = UINT32_MAX;

/// One operation, with its ranges checked. A bare notification is a write of nothing.
struct Transfer {
  bool is_read = false;
  uint32_t notify = kNoNotify;
  uint64_t bytes = 0;
  uint64_t local = 0;
  uint64_t remote = 0;
  uint64_t local_key = 0;
  Region region{};  ///< The peer's.
};

/// Where a channel's progress thread reports, and its user waits. Waits throw when they fail.
class Completions {
 public:
  explicit Completions(uint32_t notify_count) : notifications_(notify_count) {}

  uint32_t notify_count() const { return notifications_.size(); }

  /// Takes a place in the queue. Throws if there is none, or the channel has failed.
  void reserve();
  void complete(size_t transfers);
  void notify(uint32_t index);
  void fail(HcommResult result);

  void wait_for_transfers(Deadline deadline);
  /// A notification that came before a failure still counts.
  void wait_for_notification(uint32_t index, Deadline deadline);

 private:
  template <class Condition>
  void wait(std::unique_lock<std::mutex>& lock, Deadline deadline, const Condition& condition);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<uint64_t> notifications_;
  size_t outstanding_ = 0;
  HcommResult failure_ = HCCL_SUCCESS;
};

class Transport {
 public:
  virtual ~Transport() = default;

  /// Starts a transfer. Called on the user's thread.
  virtual void post(const Transfer& transfer) = 0;

  /// The body of the progress thread. Returns when `stop` is set, and throws on failure.
  virtual void serve(const Event& stop) = 0;
};

}  // namespace sparsel::net
