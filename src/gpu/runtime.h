// What the host asks of a vendor's runtime and libraries. vendors/ and emulator/ implement it.
#pragma once

#include <cstddef>
#include <string>

#include "sparsel/context.h"

namespace sparsel::gpu {

/// The most lanes that can exchange values by shuffles: 32 or 64.
int warp_lanes();

}  // namespace sparsel::gpu

namespace sparsel::gpu::runtime {

int current_device();
/// For this thread.
void select_device(int device);
/// The driver's version, and then a line for each card.
std::string describe_devices();

bool is_capturing(void* stream);
void wait_for_stream(void* stream);
void wait_for_device();

// These are queued on the stream. With pageable memory, a copy may wait for it.
void copy_to_host(void* to, const void* from, size_t bytes, void* stream);
void copy_to_device(void* to, const void* from, size_t bytes, void* stream);
void copy_on_device(void* to, const void* from, size_t bytes, void* stream);
void fill_zeros(void* to, size_t bytes, void* stream);

// Zeroed memory that is never freed. Both work while a stream is being captured.
void* allocate_on_device(size_t bytes);
/// Host memory that kernels can write through the same pointer.
void* allocate_mapped(size_t bytes);

/// Replaces int64 numbers by their running sums.
void inclusive_sum(Context& context, Array& numbers);

/// Sorts stably by the lowest `bits` bits of the keys. Both arrays are int32, or both int64.
void sort_pairs(Context& context, Array& keys, Array& items, int bits);

/// Makes the first card this thread's for a while. Another library may have chosen another.
class OnFirstCard {
 public:
  OnFirstCard() : earlier_(current_device()) {
    if (earlier_ != 0) select_device(0);
  }
  OnFirstCard(const OnFirstCard&) = delete;
  OnFirstCard& operator=(const OnFirstCard&) = delete;

  ~OnFirstCard() {
    try {
      if (earlier_ != 0) select_device(earlier_);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its owner will find out
    }
  }

 private:
  int earlier_;
};

}  // namespace sparsel::gpu::runtime
