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

class Sender {
 public:
  explicit Sender(Shared& shared) : shared_(shared), channel_(shared.outgoing->handle()) {}

  void run() {
    while (const std::optional<uint64_t> filled = await_work()) {
      if (*filled == posted_ || !has_room()) pulse();
      while (posted_ < std::min(*filled, freed_ + kSlots)) post_slot();
      shared_.fence(channel_);
      if (shared_.delivered != posted_) shared_.tell_user([&] { shared_.delivered = posted_; });
    }
    // An empty slot ends the peer's threads, and its answer ends our receiver's wait.
    if (!has_room()) return;
    shared_.ours->outgoing[posted_ % kSlots].bytes = 0;
    post_slot();
    shared_.fence(channel_);
  }

 private:
  /// The count of filled slots, or nothing once the user can fill no more.
  std::optional<uint64_t> await_work() {
    std::unique_lock lock(shared_.mutex);
    const auto is_over = [&] { return shared_.is_abandoned || shared_.receiver_ended; };
    shared_.wakes_sender.wait_for(lock, kPulse,
                                  [&] { return shared_.filled > posted_ || is_over(); });
    return is_over() ? std::nullopt : std::optional(shared_.filled);
  }

  bool has_room() {
    if (posted_ - freed_ < kSlots) return true;
    const int32_t result = HcommChannelNotifyWait(channel_, 0, 1);
    if (result != HCCL_SUCCESS && result != HCCL_E_TIMEOUT) fail_closed();
    if (result == HCCL_SUCCESS) ++freed_;
    return result == HCCL_SUCCESS;
  }

  void* remote(size_t offset) const { return reinterpret_cast<void*>(shared_.theirs + offset); }

  void pulse() {
    shared_.post(channel_, [&] {
      return HcommWriteNbi(channel_, remote(offsetof(PipeMemory, peer_pulse)),
                           &shared_.ours->own_pulse, sizeof(uint64_t));
    });
  }

  void post_slot() {
    const size_t index = posted_++ % kSlots;
    const Slot& slot = shared_.ours->outgoing[index];
    void* place = remote(offsetof(PipeMemory, incoming) + index * sizeof slot);
    shared_.post(channel_, [&] {
      return HcommWriteWithNotifyNbi(channel_, place, &slot, offsetof(Slot, data) + slot.bytes, 0);
    });
  }

  Shared& shared_;
  ChannelHandle channel_;
  uint64_t posted_ = 0;
  uint64_t freed_ = 0;
};

void receive_slots(Shared& shared) {
  const ChannelHandle channel = shared.incoming->handle();
  uint64_t freed = 0;
  while (true) {
    std::unique_lock lock(shared.mutex);
    shared.wakes_receiver.wait(
        lock, [&] { return shared.arrived - shared.emptied < kSlots || shared.is_abandoned; });
    if (shared.is_abandoned) shared.emptied = shared.arrived;
    const uint64_t emptied = shared.emptied;
    lock.unlock();

    // A failure here is passed over: slots that the peer sent before it went are still to come.
    for (; freed < emptied; ++freed) {
      guarded([&] { shared.post(channel, [&] { return HcommChannelNotifyRecord(channel, 0); }); });
    }
    const int32_t result = HcommChannelNotifyWait(channel, 0, 1);
    if (result == HCCL_E_TIMEOUT && !shared.flag(&Shared::sender_ended)) continue;
    if (result != HCCL_SUCCESS || shared.ours->incoming[shared.arrived % kSlots].bytes == 0) return;
    shared.tell_user([&] { ++shared.arrived; });
  }
}

class ChannelPipe final : public Pipe {
 public:
  explicit ChannelPipe(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  /// The threads are not joined, since a plugin may keep them for half a minute. See `Closing`.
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
      shared->wakes_sender.notify_one();
    }).detach();
  }

  size_t send(std::span<const iovec> parts) override {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->sender_ended || shared_->receiver_ended) fail_closed();
    if (shared_->filled - shared_->delivered == kSlots) return 0;
    Slot& slot = shared_->ours->outgoing[shared_->filled % kSlots];
    const size_t taken = gather_into(slot.data, parts);
    slot.bytes = taken;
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
  pipe->start([](Shared& state) { Sender(state).run(); }, &Shared::sender_ended);
  pipe->start(receive_slots, &Shared::receiver_ended);
  return pipe;
}

}  // namespace sparsel::net
