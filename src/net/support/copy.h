#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace sparsel::net {

/// Copies `from` to the start of `rest`, which is all that is left to fill of some destination.
///
/// While much is left, these bytes would leave the cache before anyone reads them. They then bypass
/// it, which saves reading each line first. memcpy does that too, but sees only one small piece.
inline void copy_piece(std::span<std::byte> rest, std::span<const std::byte> from) {
  size_t done = 0;
#ifdef __SSE2__
  constexpr size_t kCachedBytes = 2 << 20;
  constexpr size_t kLine = 64;
  if (rest.size() > kCachedBytes) {
    done = std::min(from.size(), -reinterpret_cast<uintptr_t>(rest.data()) % kLine);
    std::memcpy(rest.data(), from.data(), done);
    for (; done + kLine <= from.size(); done += kLine) {
      const auto* source = reinterpret_cast<const __m128i*>(from.data() + done);
      auto* line = reinterpret_cast<__m128i*>(rest.data() + done);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) _mm_stream_si128(line + i, _mm_loadu_si128(source + i));
    }
    _mm_sfence();
  }
#endif
  std::memcpy(rest.data() + done, from.data() + done, from.size() - done);
}

}  // namespace sparsel::net
