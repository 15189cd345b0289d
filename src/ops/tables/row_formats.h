// The sizes of stored rows.
#pragma once

#include <cstdint>

#include "sparsel/embedding.h"

namespace sparsel {

inline constexpr int64_t kMaxTableWidth = int64_t{1} << 24;

/// A float16 scale and a float16 bias.
inline constexpr int kRowHeaderBytes = 4;

constexpr bool has_header(RowFormat format) {
  return format == RowFormat::kInt8 || format == RowFormat::kInt4 || format == RowFormat::kInt2;
}

constexpr int element_bits(RowFormat format) {
  switch (format) {
    case RowFormat::kFloat32:
      return 32;
    case RowFormat::kFloat16:
    case RowFormat::kBFloat16:
      return 16;
    case RowFormat::kInt4:
      return 4;
    case RowFormat::kInt2:
      return 2;
    default:
      return 8;
  }
}

constexpr int64_t packed_bytes(int64_t elements, int64_t bits) { return (elements * bits + 7) / 8; }

constexpr int64_t row_bytes(RowFormat format, int64_t width) {
  return packed_bytes(width, element_bits(format)) + (has_header(format) ? kRowHeaderBytes : 0);
}

constexpr RowFormat format_of(DType dtype) {
  if (dtype == DType::kFloat16) return RowFormat::kFloat16;
  return dtype == DType::kBFloat16 ? RowFormat::kBFloat16 : RowFormat::kFloat32;
}

}  // namespace sparsel
