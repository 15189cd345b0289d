// Reading and writing table rows of any format, four columns at a time.
#pragma once

#include "gpu/elements.h"
#include "ops/tables/row_formats.h"

namespace sparsel::gpu {

inline constexpr int kQuad = 4;
using Quad = Pack<float, kQuad>;

template <class T>
SPARSEL_DEVICE Quad load_quad(const T* from, int count) {
  Pack<T, kQuad> stored{};
  if (count >= kQuad && is_aligned(from, sizeof stored)) {
    stored = *reinterpret_cast<const Pack<T, kQuad>*>(from);
  } else {
    SPARSEL_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      if (i < count) stored.elements[i] = from[i];
    }
  }
  Quad quad;
  SPARSEL_UNROLL
  for (int i = 0; i < kQuad; ++i) quad.elements[i] = widen(stored.elements[i]);
  return quad;
}

template <class T>
SPARSEL_DEVICE void store_quad(T* to, int count, const Quad& quad) {
  Pack<T, kQuad> stored;
  SPARSEL_UNROLL
  for (int i = 0; i < kQuad; ++i) stored.elements[i] = narrow<T>(quad.elements[i]);
  if (count >= kQuad && is_aligned(to, sizeof stored)) {
    *reinterpret_cast<Pack<T, kQuad>*>(to) = stored;
    return;
  }
  SPARSEL_UNROLL
  for (int i = 0; i < kQuad; ++i) {
    if (i < count) to[i] = stored.elements[i];
  }
}

/// The first `count` elements from `at` on, at most four, of a float32, float16 or bfloat16 array.
/// The others are 0.
SPARSEL_DEVICE Quad load_quad(const void* array, DType dtype, int64_t at, int count) {
  if (dtype == DType::kFloat32) return load_quad(static_cast<const float*>(array) + at, count);
  if (dtype == DType::kFloat16) return load_quad(static_cast<const Float16*>(array) + at, count);
  return load_quad(static_cast<const BFloat16*>(array) + at, count);
}

SPARSEL_DEVICE void store_quad(void* array, DType dtype, int64_t at, int count, const Quad& quad) {
  if (dtype == DType::kFloat32) return store_quad(static_cast<float*>(array) + at, count, quad);
  if (dtype == DType::kFloat16) return store_quad(static_cast<Float16*>(array) + at, count, quad);
  store_quad(static_cast<BFloat16*>(array) + at, count, quad);
}

SPARSEL_DEVICE float from_bits(uint32_t bits) { return __builtin_bit_cast(float, bits); }

/// Turns the stored bits of an element into a number.
class Decoder {
 public:
  explicit Decoder(const Float8Format& float8)
      : shift_(16 + static_cast<int>(float8.exponent_bits)),
        rebias_(static_cast<uint32_t>(127 - float8.exponent_bias) << 23) {}

  /// A code gives itself, without its row's scale and bias.
  SPARSEL_DEVICE float operator()(RowFormat format, uint32_t bits) const {
    const auto half = static_cast<uint16_t>(bits);
    if (format == RowFormat::kFloat32) return from_bits(bits);
    if (format == RowFormat::kFloat16) return widen(Float16{half});
    if (format == RowFormat::kBFloat16) return widen(BFloat16{half});
    // Floats from 2^23 on count in their lowest bits. This is quicker than a conversion.
    if (format != RowFormat::kFloat8) return from_bits(0x4B000000U | bits) - 0x1p23F;
    const uint32_t magnitude = (bits & 0x7FU) << shift_;
    // Read a subnormal as if it had the lowest normal exponent, then take the leading 1 away again.
    const uint32_t lowest = rebias_ + (1U << 23);
    const float absolute = magnitude < (1U << 23)
                               ? from_bits(magnitude + lowest) - from_bits(lowest)
                               : from_bits(magnitude + rebias_);
    return (bits & 0x80U) != 0 ? -absolute : absolute;
  }

 private:
  int shift_;
  uint32_t rebias_;
};

// A reader's load() only fetches, so that several can be in flight, and its add() then adds the
// weighted elements to a sum. kDepth is how many rows a lane fetches before it adds the first.

/// The bytes that a row's start must be aligned to, for a QuadReader.
constexpr int quad_alignment(RowFormat format) {
  return has_header(format) ? kRowHeaderBytes : element_bits(format) * kQuad / 8;
}

/// For aligned rows whose width is a multiple of four.
template <RowFormat Format>
struct QuadReader {
  static constexpr int kBits = element_bits(Format);
  static constexpr int kDepth = kBits == 32 ? 2 : 4;
  using Word =
      std::conditional_t<kBits == 2, uint8_t, std::conditional_t<kBits == 4, uint16_t, uint32_t>>;
  using Words = Pack<Word, kBits * kQuad / 8 / sizeof(Word)>;

  struct Fetched {
    Words words;
    Pack<Float16, 2> header;
  };

  SPARSEL_DEVICE Fetched load(const char* row, int column) const {
    Fetched fetched{};
    if constexpr (has_header(Format)) {
      fetched.header = *reinterpret_cast<const Pack<Float16, 2>*>(row);
      row += kRowHeaderBytes;
    }
    fetched.words = device::load_constant(reinterpret_cast<const Words*>(row) + column / kQuad);
    return fetched;
  }

  SPARSEL_DEVICE void add(Quad& sum, const Fetched& fetched, float weight) const {
    constexpr uint32_t kMask = UINT32_MAX >> (32 - kBits);
    SPARSEL_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      const uint32_t word = fetched.words.elements[i * kBits / 32];
      float element = decode(Format, word >> (i * kBits % 32) & kMask);
      if constexpr (has_header(Format)) {
        element = element * widen(fetched.header.elements[0]) + widen(fetched.header.elements[1]);
      }
      sum.elements[i] += weight * element;
    }
  }

  Decoder decode;
};

/// For rows of any format, width and alignment.
struct ElementReader {
  static constexpr int kDepth = 1;
  using Fetched = Quad;

  static SPARSEL_DEVICE uint32_t load_bytes(const char* from, int count) {
    if (count == 4 && is_aligned(from, 4)) return *reinterpret_cast<const uint32_t*>(from);
    if (count == 2 && is_aligned(from, 2)) return *reinterpret_cast<const uint16_t*>(from);
    uint32_t bits = 0;
    SPARSEL_NO_UNROLL
    for (int i = 0; i < count; ++i) bits |= uint32_t{static_cast<uint8_t>(from[i])} << 8 * i;
    return bits;
  }

  SPARSEL_DEVICE Quad load(const char* row, int column) const {
    const int bits = element_bits(format);
    const uint32_t header = has_header(format) ? load_bytes(row, kRowHeaderBytes) : 0;
    if (has_header(format)) row += kRowHeaderBytes;
    Quad quad{};
    SPARSEL_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      if (column + i >= width) break;
      const int bit = (column + i) * bits;
      const uint32_t bytes = load_bytes(row + bit / 8, (bits + 7) / 8);
      quad.elements[i] = decode(format, bytes >> bit % 8 & UINT32_MAX >> (32 - bits));
      if (!has_header(format)) continue;
      quad.elements[i] = quad.elements[i] * decode(RowFormat::kFloat16, header) +
                         decode(RowFormat::kFloat16, header >> 16);
    }
    return quad;
  }

  static SPARSEL_DEVICE void add(Quad& sum, const Quad& fetched, float weight) {
    SPARSEL_UNROLL
    for (int i = 0; i < kQuad; ++i) sum.elements[i] += weight * fetched.elements[i];
  }

  RowFormat format;
  int width;
  Decoder decode;
};

/// For float32 rows that start at any element.
struct FloatReader {
  static constexpr int kDepth = 2;
  using Fetched = Quad;

  SPARSEL_DEVICE Quad load(const char* row, int column) const {
    return load_quad(reinterpret_cast<const float*>(row) + column, width - column);
  }

  static SPARSEL_DEVICE void add(Quad& sum, const Quad& fetched, float weight) {
    ElementReader::add(sum, fetched, weight);
  }

  int width;
};

}  // namespace sparsel::gpu
