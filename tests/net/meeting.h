#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <thread>

#include "sparsel/collectives.h"

namespace sparsel::net {

/// Lets the processes that are forked after it meet, through shared memory.
class Meeting {
 public:
  explicit Meeting(int size)
      : size_(size),
        seats_(static_cast<Seat*>(mmap(nullptr, size * sizeof(Seat), PROT_READ | PROT_WRITE,
                                       MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {}
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;
  ~Meeting() { munmap(seats_, size_ * sizeof(Seat)); }

  GroupOptions options(int rank) const {
    GroupOptions options;
    options.rank = rank;
    options.size = size_;
    options.all_gather = [this, rank](const std::string& own) { return all_gather(rank, own); };
    return options;
  }

 private:
  /// Two entries take turns, since nobody can be more than one round ahead.
  struct Seat {
    std::atomic<int> rounds;
    std::array<size_t, 2> sizes;
    std::array<std::array<char, 4096>, 2> entries;
  };

  std::vector<std::string> all_gather(int rank, const std::string& own) const {
    const int round = seats_[rank].rounds;
    auto& entry = seats_[rank].entries[round % 2];
    seats_[rank].sizes[round % 2] = own.copy(entry.data(), entry.size());
    ++seats_[rank].rounds;
    std::vector<std::string> all;
    for (const Seat& seat : std::span(seats_, size_)) {
      while (seat.rounds <= round) std::this_thread::sleep_for(std::chrono::microseconds(200));
      all.emplace_back(seat.entries[round % 2].data(), seat.sizes[round % 2]);
    }
    return all;
  }

  int size_;
  Seat* seats_;
};

}  // namespace sparsel::net
