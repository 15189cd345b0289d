#include "shm/ring_pipe.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "net/support/copy.h"
#include "sparsel/net/stream.h"

namespace sparsel::net {
namespace {

constexpr size_t kControlBytes = 64 << 10;  // A whole page, whatever the page size.
constexpr size_t kRingBytes = 1 << 20;
constexpr size_t kFileBytes = kControlBytes + 2 * kRingBytes;
static_assert(kRingBytes >= SPARSEL_NET_STREAM_MAX_PEEK);

/// The most that one call copies, so that the peer can start on it.
constexpr size_t kStepBytes = 64 << 10;

constexpr uint32_t kData = 1;
constexpr uint32_t kRoom = 2;

void map_at(std::byte* address, size_t bytes, const Descriptor& file, size_t offset) {
  if (mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(),
           static_cast<off_t>(offset)) == MAP_FAILED) {
    fail_with_errno("mmap");
  }
}

/// The peer can write anything to its counters.
size_t checked_fill(uint64_t written, uint64_t read) {
  if (written - read > kRingBytes) throw Error(HCCL_E_REMOTE, "the peer corrupted the ring");
  return written - read;
}

}  // namespace

Descriptor RingPipe::create_file() {
  Descriptor file(
      checked(memfd_create("sparsel", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"));
  checked(ftruncate(file.get(), kFileBytes), "ftruncate");
  checked(fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK), "sealing a memory file");
  return file;
}

RingPipe::RingPipe(Descriptor socket, const Descriptor& file, bool is_server)
    : socket_(std::move(socket)), pages_(kControlBytes + 4 * kRingBytes) {
  struct stat status{};
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0 ||
      status.st_size != kFileBytes) {  // Touching a file beyond its end is fatal.
    throw Error(HCCL_E_REMOTE, "the peer sent the wrong kind of memory file");
  }
  map_at(pages_.data(), kControlBytes, file, 0);
  // Each ring appears twice in a row, so that no copy has to wrap.
  std::byte* rings = pages_.data() + kControlBytes;
  for (size_t view = 0; view < 4; ++view) {
    map_at(rings + view * kRingBytes, kRingBytes, file, kControlBytes + view / 2 * kRingBytes);
  }
  madvise(pages_.data(), pages_.size(), MADV_DONTFORK);

  const int own = is_server ? 1 : 0;
  ours_ = reinterpret_cast<Side*>(pages_.data()) + own;
  theirs_ = reinterpret_cast<Side*>(pages_.data()) + (1 - own);
  outgoing_ = rings + own * 2 * kRingBytes;
  incoming_ = rings + (1 - own) * 2 * kRingBytes;
}

size_t RingPipe::unread(size_t wanted) {
  if (written_by_peer_ - read_ < wanted) written_by_peer_ = theirs_->written;
  return checked_fill(written_by_peer_, read_);
}

size_t RingPipe::room(size_t wanted) {
  if (kRingBytes - (written_ - read_by_peer_) < wanted) read_by_peer_ = theirs_->read;
  return kRingBytes - checked_fill(written_, read_by_peer_);
}

// A side stores its counter and then loads the other's flag; `arm` does the reverse. All four are
// sequentially consistent, so one of the two sees the other.
void RingPipe::wake_peer(uint32_t reason) {
  if ((theirs_->sleeps_for & reason) != 0 && theirs_->sleeps_for.exchange(0) != 0) {
    ::send(socket_.get(), "", 1, MSG_NOSIGNAL);
  }
}

size_t RingPipe::send(std::span<const iovec> parts) {
  if (peer_is_gone_) fail_closed();
  const size_t most = std::min(room(kStepBytes), kStepBytes);
  const size_t bytes = gather_into({outgoing_ + written_ % kRingBytes, most}, parts);
  if (bytes > 0) {
    ours_->written = written_ += bytes;
    wake_peer(kData);
  }
  return bytes;
}

size_t RingPipe::receive(std::span<std::byte> into) {
  const size_t wanted = std::min(into.size(), kStepBytes);
  const size_t bytes = std::min(unread(wanted), wanted);
  if (bytes > 0) {
    copy_piece(into, {incoming_ + read_ % kRingBytes, bytes});
    consume(bytes);
  } else if (peer_is_gone_) {
    fail_closed();
  }
  return bytes;
}

const std::byte* RingPipe::peek(size_t bytes) {
  if (unread(bytes) >= bytes) return incoming_ + read_ % kRingBytes;
  if (peer_is_gone_) fail_closed();
  return nullptr;
}

void RingPipe::consume(size_t bytes) {
  ours_->read = read_ += bytes;
  wake_peer(kRoom);
}

std::optional<pollfd> RingPipe::arm(size_t readable, bool writable) {
  std::array<char, 64> old_calls{};
  const ssize_t received = recv(socket_.get(), old_calls.data(), old_calls.size(), 0);
  if (received == 0 || (received < 0 && !would_block())) peer_is_gone_ = true;
  ours_->sleeps_for = (readable > 0 ? kData : 0) | (writable ? kRoom : 0);
  if (peer_is_gone_ || (readable > 0 && unread(readable) >= readable) ||
      (writable && room(1) > 0)) {
    ours_->sleeps_for = 0;
    return std::nullopt;
  }
  return socket_.readable();
}

}  // namespace sparsel::net
