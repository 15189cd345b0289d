#include "net/support/posix.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <mutex>
#include <set>

#include "net/support/error.h"

namespace sparsel::net {
namespace {

struct OpenDescriptors {
  std::mutex mutex;
  std::set<int> numbers;
};

OpenDescriptors& open_descriptors();

/// The numbers stay taken, so that their owners cannot close what the child opens later.
void blank_in_child() {
  const int blank = open("/dev/null", O_RDONLY | O_CLOEXEC);
  for (const int number : open_descriptors().numbers) dup3(blank, number, O_CLOEXEC);
  close(blank);
  open_descriptors().mutex.unlock();
}

OpenDescriptors& open_descriptors() {
  static OpenDescriptors* const kOpen = [] {  // Never destroyed: threads may outlive main.
    pthread_atfork([] { open_descriptors().mutex.lock(); },
                   [] { open_descriptors().mutex.unlock(); }, blank_in_child);
    return new OpenDescriptors;
  }();
  return *kOpen;
}

}  // namespace

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0) return;
  const std::lock_guard lock(open_descriptors().mutex);
  open_descriptors().numbers.insert(number);
}

Descriptor::~Descriptor() {
  if (number_ < 0) return;
  const std::lock_guard lock(open_descriptors().mutex);
  open_descriptors().numbers.erase(number_);
  close(number_);
}

Event::Event() : descriptor_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {}

void Event::set() const { eventfd_write(descriptor_.get(), 1); }

bool Event::clear() const {
  eventfd_t count = 0;
  return eventfd_read(descriptor_.get(), &count) == 0;
}

Pages::Pages(size_t bytes)
    : data_(static_cast<std::byte*>(
          mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
      size_(bytes) {
  if (data_ == MAP_FAILED) fail_with_errno("mmap");
  madvise(data_, size_, MADV_DONTFORK);
}

Pages::~Pages() { munmap(data_, size_); }

bool wait_for_any(std::span<pollfd> waits, Deadline deadline) {
  while (true) {
    const int64_t left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    const int ready = poll(waits.data(), waits.size(), std::clamp<int64_t>(left, 0, INT_MAX));
    if (ready > 0) return true;
    if (ready < 0 && errno != EINTR) fail_with_errno("poll");
    if (Clock::now() >= deadline) return false;
  }
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

uint64_t random_bits() {
  uint64_t bits = 0;
  checked(getrandom(&bits, sizeof bits, 0), "getrandom");
  return bits;
}

}  // namespace sparsel::net
