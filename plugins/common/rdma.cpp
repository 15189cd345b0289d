#include "common/rdma.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

namespace sparsel::net {

constexpr std::chrono::milliseconds kTimeToClose{200};

DeviceLibrary::DeviceLibrary(const char* file)
    : file_(file), handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw Error(HCCL_E_UNAVAIL, dlerror());
}

void* DeviceLibrary::find(const char* name) const {
  void* function = dlsym(handle_, name);
  if (function == nullptr) throw Error(HCCL_E_UNAVAIL, file_, " is too old to have ", name);
  return function;
}

void RdmaTransport::begin(Connection connection, const Limits& limits, int event_descriptor) {
  constexpr uint64_t kLargestPiece = 1U << 30U;
  const Limits theirs = connection.trade(limits);  // Neither sends before the other can receive.
  const auto agreed = [&](uint64_t Limits::* bytes) {
    return std::clamp<uint64_t>(std::min(limits.*bytes, theirs.*bytes), 1, kLargestPiece);
  };
  limits_ = {limits.send_depth, agreed(&Limits::read_bytes), agreed(&Limits::write_bytes)};
  event_descriptor_ = event_descriptor;
  socket_ = std::move(connection.socket);
}

void RdmaTransport::post(const Transfer& transfer) {
  const uint64_t most = transfer.is_read ? limits_.read_bytes : limits_.write_bytes;
  uint64_t offset = 0;
  do {
    const uint64_t bytes = std::min(most, transfer.bytes - offset);
    post_piece(transfer, offset, bytes);
    offset += bytes;
  } while (offset < transfer.bytes);
}

void RdmaTransport::post_piece(const Transfer& transfer, uint64_t offset, uint32_t bytes) {
  const bool is_last = offset + bytes == transfer.bytes;
  const bool notifies = is_last && transfer.notify != kNoNotify;
  // A notified peer may change its memory, so earlier reads of it must be over.
  Piece piece{offset, bytes, is_last, notifies, notifies && follows_read_, 0};
  follows_read_ = transfer.is_read || (follows_read_ && !notifies);
  // Only a completion frees places in the queue, so a long transfer needs some on its way.
  if (++unreceipted_ > limits_.send_depth / 2 || is_last) {
    piece.receipt = 2 * std::exchange(unreceipted_, 0) + (is_last ? 1 : 0);
  }

  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [&] { return pieces_ < limits_.send_depth || has_ended_; });
  if (has_ended_) throw Error(HCCL_E_NETWORK, "the channel has failed");
  submit(transfer, piece);
  ++pieces_;
}

void RdmaTransport::sent(uint64_t receipt) {
  {
    const std::lock_guard lock(mutex_);
    pieces_ -= receipt / 2;
    has_room_.notify_one();
  }
  if (receipt % 2 == 1) completions_.complete(1);
}

void RdmaTransport::received(uint64_t index) {
  if (index >= completions_.notify_count()) throw Error(HCCL_E_REMOTE, "a bad notify index");
  completions_.notify(index);
}

void RdmaTransport::failed(std::string_view fabric, uint32_t status) const {
  // A peer that closes frees its queues before its socket, and that is no fault of the fabric's.
  std::array closing{socket_.readable()};
  if (!wait_for_any(closing, Clock::now() + kTimeToClose)) {
    log_once("a ", fabric, " transfer failed with completion status ", status);
  }
  throw Error(HCCL_E_NETWORK, "a transfer failed");
}

void RdmaTransport::watch(const Event& stop) {
  std::array waits{stop.readable(), socket_.readable(), pollfd{event_descriptor_, POLLIN, 0}};
  Deadline end = kNever;
  while (waits[0].revents == 0) {
    collect();
    if (!wait_for_any(waits, end)) throw Error(HCCL_E_NETWORK, "the peer is gone");
    if (waits[1].revents != 0) {  // Its last acknowledgements may be slower than its socket.
      waits[1].fd = -1;
      end = Clock::now() + kTimeToClose;
    }
    if (waits[2].revents != 0) acknowledge_event();
  }
}

void RdmaTransport::serve(const Event& stop) {
  const HcommResult result = guarded([&] { watch(stop); });
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  has_room_.notify_one();
  close();
  socket_ = {};
  if (result != HCCL_SUCCESS) throw Error(result, "the channel has failed");
}

}  // namespace sparsel::net
