// What the host asks of a vendor's runtime and libraries. vendors/ and emulator/ implement it.
#pragma once

#include <cstddef>

#include "sparsel/context.h"

namespace sparsel::gpu {

/// The most lanes that can exchange values by shuffles: 32 or 64.
int warp_lanes();

}  // namespace sparsel::gpu

namespace sparsel::gpu::runtime {

int current_device();
bool is_capturing(void* stream);
void wait_for_stream(void* stream);
void wait_for_device();

// These are queued on the stream. copy_to_device has read `from` by the time it returns.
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

}  // namespace sparsel::gpu::runtime
