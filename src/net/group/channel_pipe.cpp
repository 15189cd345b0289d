#include "net/group/channel_pipe.h"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "sparsel/net/api.h"

namespace sparsel::net {
namespace {

using Slot = PipeMemory::Slot;
constexpr size_t kSlots = PipeMemory::kSlots;

/// An idle sender writes this often. With some plugins, only a write reveals that the peer is dead.
constexpr std::chrono::milliseconds kPulse{200};

/// What the user's thread and the two others share. The last of them closes the channels.
struct Shared {
  std::unique_ptr<OwnedChannel> outgoing;
  std::unique_ptr<OwnedChannel> incoming;
  PipeMemory* ours = nullptr;
  uint64_t theirs = 0;

  std::mutex mutex;
  std::condition_variable wakes_sender;
  std::condition_variable wakes_receiver;
  Event wakes_user;
  // Counts of slots.
  uint64_t filled = 0;
  uint64_t delivered = 0;
  uint64_t arrived = 0;
  uint64_t emptied = 0;
  bool sender_ended = false;
  bool receiver_ended = false;
  bool is_abandoned = false;

  template <class Change>
  void tell_user(const Change& change) {
    const std::lock_guard lock(mutex);
    change();
    wakes_user.set();
  }

  bool flag(bool Shared::* which) {
    const std::lock_guard lock(mutex);
    return this->*which;
  }

  /// Repeats a blocking call for as long as it times out: how long is too long is for the user to
  /// say.
  template <class Call>
  void persist(const Call& call) {
    for (int32_t result = call(); result != HCCL_SUCCESS; result = call()) {
      if (result != HCCL_E_TIMEOUT || flag(&Shared::is_abandoned)) fail_closed();
    }
  }

  void fence(ChannelHandle channel) {
    persist([&] { return HcommChannelFence(channel); });
  }

  template <class Call>
  void post(ChannelHandle channel, const Call& call) {
    for (int32_t result = call(); result != HCCL_SUCCESS; result = call()) {
      if (result != HCCL_E_AGAIN) fail_closed();
      fence(channel);
    }
  }
};

void send_slots(Shared& shared) {
  const ChannelHandle channel = shared.outgoing->handle();
  const auto remote = [&](size_t offset) {
    return reinterpret_cast<void*>(shared.theirs + offset);
  };
  uint64_t posted = 0;
  uint64_t freed = 0;
  while (true) {
    std::unique_lock lock(shared.mutex);
    shared.wakes_sender.wait_for(lock, kPulse,
                                 [&] { return shared.filled > posted || shared.is_abandoned; });
    if (shared.is_abandoned) return;
    const uint64_t filled = shared.filled;
    lock.unlock();

    if (filled > posted && posted - freed == kSlots) {
      const int32_t result = HcommChannelNotifyWait(channel, 0, 1);
      if (result != HCCL_SUCCESS && result != HCCL_E_TIMEOUT) return;
      if (result == HCCL_SUCCESS) ++freed;
    }
    const uint64_t end = std::min(filled, freed + kSlots);
    if (posted == end) {
      shared.post(channel, [&] {
        return HcommWriteNbi(channel, remote(offsetof(PipeMemory, peer_pulse)),
                             &shared.ours->own_pulse, sizeof(uint64_t));
      });
    }
    for (; posted < end; ++posted) {
      const Slot& slot = shared.ours->outgoing[posted % kSlots];
      void* place = remote(offsetof(PipeMemory, incoming) + posted % kSlots * sizeof slot);
      shared.post(channel, [&] {
        return HcommWriteWithNotifyNbi(channel, place, &slot, offsetof(Slot, data) + slot.bytes, 0);
      });
    }
    shared.fence(channel);
    if (shared.delivered != posted) shared.tell_user([&] { shared.delivered = posted; });
  }
}

void receive_slots(Shared& shared) {
  const ChannelHandle channel = shared.incoming->handle();
  uint64_t freed = 0;
  while (true) {
    std::unique_lock lock(shared.mutex);
    shared.wakes_receiver.wait(
        lock, [&] { return shared.arrived - shared.emptied < kSlots || shared.is_abandoned; });
    if (shared.is_abandoned) return;
    const uint64_t emptied = shared.emptied;
    lock.unlock();

    // A failure here is passed over: slots that the peer sent before it went are still to come.
    for (; freed < emptied; ++freed) {
      guarded([&] { shared.post(channel, [&] { return HcommChannelNotifyRecord(channel, 0); }); });
    }
    const int32_t result = HcommChannelNotifyWait(channel, 0, 1);
    if (result == HCCL_SUCCESS) {
      shared.tell_user([&] { ++shared.arrived; });
    } else if (result != HCCL_E_TIMEOUT || shared.flag(&Shared::sender_ended)) {
      return;
    }
  }
}

class ChannelPipe final : public Pipe {
 public:
  explicit ChannelPipe(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  /// The threads are not joined, since a plugin may keep them for half a minute.
  ~ChannelPipe() override {
    const std::lock_guard lock(shared_->mutex);
    shared_->is_abandoned = true;
    shared_->wakes_sender.notify_one();
    shared_->wakes_receiver.notify_one();
  }

  void start(void (*work)(Shared&), bool Shared::* ended) {
    std::thread([shared = shared_, work, ended] {
      guarded([&] { work(*shared); });
      shared->tell_user([&] { *shared.*ended = true; });
    }).detach();
  }

  size_t send(std::span<const iovec> parts) override {
    std::unique_lock lock(shared_->mutex);
    if (shared_->sender_ended) fail_closed();
    if (shared_->filled - shared_->delivered == kSlots) return 0;
    Slot& slot = shared_->ours->outgoing[shared_->filled % kSlots];
    lock.unlock();
    const size_t taken = gather_into(slot.data, parts);
    slot.bytes = taken;
    lock.lock();
    if (taken > 0) ++shared_->filled;
    shared_->wakes_sender.notify_one();
    return taken;
  }

  size_t receive(std::span<std::byte> into) override {
    std::unique_lock lock(shared_->mutex);
    if (shared_->arrived == shared_->emptied) {
      if (shared_->receiver_ended) fail_closed();
      return 0;
    }
    const Slot& slot = shared_->ours->incoming[shared_->emptied % kSlots];
    lock.unlock();
    const uint64_t bytes = slot.bytes;
    if (bytes <= read_ || bytes > slot.data.size()) throw Error(HCCL_E_REMOTE, "a malformed slot");
    const size_t received =
        gather_into(into, std::array{part_of(&slot.data[read_], bytes - read_)});
    read_ += received;
    if (read_ == bytes) {
      read_ = 0;
      lock.lock();
      ++shared_->emptied;
      shared_->wakes_receiver.notify_one();
    }
    return received;
  }

  /// Callers have tried what they want to do, so only news can help them.
  std::optional<pollfd> arm(size_t readable, bool /*writable*/) override {
    const std::lock_guard lock(shared_->mutex);
    const bool can_read = shared_->arrived > shared_->emptied || shared_->receiver_ended;
    if (shared_->wakes_user.clear() || (readable > 0 && can_read)) return std::nullopt;
    return shared_->wakes_user.readable();
  }

  bool flushed() override {
    const std::lock_guard lock(shared_->mutex);
    return shared_->delivered == shared_->filled || shared_->sender_ended;
  }

 private:
  std::shared_ptr<Shared> shared_;
  size_t read_ = 0;  ///< Of the first slot that is not emptied.
};

}  // namespace

std::unique_ptr<Pipe> make_channel_pipe(std::unique_ptr<OwnedChannel> outgoing,
                                        std::unique_ptr<OwnedChannel> incoming, PipeMemory& ours,
                                        uint64_t theirs) {
  auto shared = std::make_shared<Shared>();
  shared->outgoing = std::move(outgoing);
  shared->incoming = std::move(incoming);
  shared->ours = &ours;
  shared->theirs = theirs;
  auto pipe = std::make_unique<ChannelPipe>(std::move(shared));
  pipe->start(send_slots, &Shared::sender_ended);
  pipe->start(receive_slots, &Shared::receiver_ended);
  return pipe;
}

}  // namespace sparsel::net
