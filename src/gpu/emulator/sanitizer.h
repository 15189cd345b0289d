// AddressSanitizer's interface, which does nothing in a build without it.
#pragma once

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace sparsel::gpu::emulator::sanitizer {

#ifdef __SANITIZE_ADDRESS__
inline constexpr auto forbid = __asan_poison_memory_region;
inline constexpr auto allow = __asan_unpoison_memory_region;
inline constexpr auto start_switch = __sanitizer_start_switch_fiber;
inline constexpr auto finish_switch = __sanitizer_finish_switch_fiber;
#else
inline void forbid(const void* /*data*/, size_t /*bytes*/) {}
inline void allow(const void* /*data*/, size_t /*bytes*/) {}
inline void start_switch(void** /*saved*/, const void* /*stack*/, size_t /*bytes*/) {}
inline void finish_switch(void* /*saved*/, const void** /*stack*/, size_t* /*bytes*/) {}
#endif

}  // namespace sparsel::gpu::emulator::sanitizer
