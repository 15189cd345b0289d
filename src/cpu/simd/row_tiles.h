// A tile for each format of table row, and the sum over any of them.
#pragma once

#include "cpu/simd/reducers.h"
#include "cpu/tables/simd_kernels.h"
#include "ops/tables/row_formats.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// A tile of plain elements. Rows are addressed in bytes, since padding may misalign them.
template <class Element, int Lanes, int Count>
struct PlainTile : Tile<Element, Lanes, Count> {
  using T = uint8_t;
  static constexpr bool kHasHeader = false;

  SPARSEL_INLINE explicit PlainTile(const Pool& pool)
      : Tile<Element, Lanes, Count>(pool.gather.table.width) {}

  SPARSEL_INLINE int64_t move_to(int64_t column) const { return column * sizeof(Element); }

  SPARSEL_INLINE Floats<Lanes> elements(const uint8_t* row, int vector) const {
    const uint8_t* at = row + this->offset(vector) * sizeof(Element);
    if constexpr (kIsHalf<Element>) {
      return decode<Lanes>(Element{}, load_raw<HalfWords<Lanes>>(at));
    } else {
      return load_raw<Floats<Lanes>>(at);
    }
  }
};

/// Codes `first` to first + Lanes - 1. Those of a vector start on a byte.
template <int Bits, int Lanes>
SPARSEL_INLINE Words<Lanes> load_codes(const uint8_t* codes, uint64_t first) {
  constexpr uint32_t kMask = (1U << Bits) - 1;
  const uint8_t* bytes = codes + first / (8 / Bits);
  if constexpr (Lanes == 1) {
    return (uint32_t{*bytes} >> (first * Bits % 8)) & kMask;
  } else if constexpr (Lanes * Bits <= 32 && Bits < 8) {
    uint32_t word = 0;
    __builtin_memcpy(&word, bytes, Lanes * Bits / 8);
    return (broadcast<Lanes>(word) >> (lane_numbers<uint32_t, Lanes>() * Bits)) & kMask;
  } else if constexpr (Bits < 8) {
    const Words<Lanes> lanes = lane_numbers<uint32_t, Lanes>();
    const Words<Lanes> words = lanes < Lanes / 2 ? broadcast<Lanes>(load_raw<uint32_t>(bytes))
                                                 : broadcast<Lanes>(load_raw<uint32_t>(bytes + 4));
    return (words >> (lanes * Bits % 32)) & kMask;
  } else {
    return widen_bytes<Lanes>(bytes);
  }
}

template <int Lanes>
SPARSEL_INLINE Floats<Lanes> to_floats(Words<Lanes> small_numbers) {
  return convert<float, Lanes>(bits_as<Vector<int32_t, Lanes>>(small_numbers));
}

/// A tile's "row" is the table row's address plus the bytes of the columns before the tile.
template <RowFormat Format, int Lanes, int Count>
struct CodedTile : Tile<float, Lanes, Count> {
  using T = uint8_t;
  static constexpr int kBits = element_bits(Format);
  static constexpr int kHeader = has_header(Format) ? kRowHeaderBytes : 0;
  static constexpr int kBytes = kHeader + (Lanes * Count * kBits + 7) / 8;
  static constexpr bool kHasHeader = kHeader > 0;

  SPARSEL_INLINE explicit CodedTile(const Pool& pool)
      : Tile<float, Lanes, Count>(pool.gather.table.width),
        mantissa_bits(7 - static_cast<int>(pool.float8.exponent_bits)),
        rebias(static_cast<uint32_t>(127 - pool.float8.exponent_bias) << 23) {}

  SPARSEL_INLINE int64_t bytes() const { return kHeader + this->span * kBits / 8; }

  /// Starts the tile at this column, and returns how many bytes lie before it.
  SPARSEL_INLINE int64_t move_to(int64_t column) { return skipped = column / (8 / kBits); }

  SPARSEL_INLINE Floats<Lanes> elements(const uint8_t* row, int vector) const {
    const Words<Lanes> codes = load_codes<kBits, Lanes>(row + kHeader, this->offset(vector));
    if constexpr (Format != RowFormat::kFloat8) return to_floats<Lanes>(codes);
    const Words<Lanes> magnitude = (codes & 0x7FU) << (23 - mantissa_bits);
    // Read a subnormal as if it had the lowest normal exponent, then take the leading 1 away again.
    const uint32_t lowest = rebias + (1U << 23);
    const auto subnormal = bits_as<Floats<Lanes>>(magnitude + lowest) - bits_as<float>(lowest);
    const Words<Lanes> absolute =
        magnitude < (1U << 23) ? bits_as<Words<Lanes>>(subnormal) : magnitude + rebias;
    return bits_as<Floats<Lanes>>(absolute | ((codes & 0x80U) << 24));
  }

  /// Scale and bias, in the first two lanes.
  SPARSEL_INLINE Floats<4> header(const uint8_t* row) const {
    return decode<4>(Float16{}, bits_as<HalfWords<4>>(uint64_t{load_raw<uint32_t>(row - skipped)}));
  }

  int64_t skipped = 0;
  int mantissa_bits;
  uint32_t rebias;
};

/// The biases of coded rows are summed apart and added once, so an element costs one multiply-add.
template <class TileType>
struct RowSum : Sum<TileType> {
  using Tile = TileType;
  using Sum<Tile>::Sum;

  SPARSEL_INLINE void include(const Tile& tile, const uint8_t* row, float weight, int /*entry*/) {
    if constexpr (Tile::kHasHeader) {
      const Floats<4> header = tile.header(row) * weight;
      headers += header;
      weight = header[0];
    }
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) this->result[i] += weight * tile.elements(row, i);
  }

  SPARSEL_INLINE void merge(const RowSum& other) {
    Sum<Tile>::merge(other);
    headers += other.headers;
  }

  SPARSEL_INLINE void finish(const Gather& gather, int length, bool partial) {
    if constexpr (Tile::kHasHeader) {
      SPARSEL_UNROLL
      for (int i = 0; i < Tile::kCount; ++i) this->result[i] += headers[1];
    }
    Sum<Tile>::finish(gather, length, partial);
  }

  Floats<4> headers{};
};

}  // namespace sparsel::cpu::SPARSEL_ISA
