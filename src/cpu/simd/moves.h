// Moves elements without looking at them: strided copies, and rows by id.
#pragma once

#include "cpu/dense/simd_kernels.h"
#include "cpu/simd/across_row.h"
#include "cpu/simd/stage.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// Calls body(Width<n>) with the largest power of two that `bytes` and a vector both reach.
template <int Bytes = kVectorBytes, class Body>
SPARSEL_INLINE void with_piece_of(int64_t bytes, const Body& body) {
  if constexpr (Bytes > 1) {
    if (bytes < Bytes) return with_piece_of<Bytes / 2>(bytes, body);
  }
  body(Width<Bytes>{});
}

/// Calls move(offset) for pieces that cover a row. The last steps back to end with the row.
template <int Piece, class Move>
SPARSEL_INLINE void cover(int64_t bytes, const Move& move) {
  if constexpr (Piece == kVectorBytes) {
    _Pragma("GCC unroll 2") for (int64_t at = 0; at < bytes - Piece; at += Piece) move(at);
  } else {
    move(0);
  }
  move(bytes - Piece);
}

template <int Piece>
SPARSEL_INLINE void copy_row(const char* from, int64_t bytes, char* to) {
  constexpr int64_t kWorthACall = 1024;
  if (Piece == kVectorBytes && bytes >= kWorthACall) {
    __builtin_memcpy(to, from, bytes);
    return;
  }
  cover<Piece>(bytes, [=](int64_t at) SPARSEL_INLINE_LAMBDA {
    store_raw(to + at, load_raw<Vector<uint8_t, Piece>>(from + at));
  });
}

/// The last two dimensions of a block, with strides in bytes.
struct Plane {
  int64_t rows;
  int64_t columns;
  const char* from;
  int64_t from_row;
  int64_t from_column;
  char* to;
  int64_t to_row;
  int64_t to_column;
};

template <class Body>
SPARSEL_INLINE void for_each_plane(const CopyBlock& given, const Body& body) {
  const CopyBlock block = given;
  const int64_t bytes = block.element_bytes;
  for (int64_t at = 0; at < block.sizes[0]; ++at) {
    body(Plane{block.sizes[1], block.sizes[2],
               static_cast<const char*>(block.from) + at * block.from_strides[0] * bytes,
               block.from_strides[1] * bytes, block.from_strides[2] * bytes,
               static_cast<char*>(block.to) + at * block.to_strides[0] * bytes,
               block.to_strides[1] * bytes, block.to_strides[2] * bytes});
  }
}

template <class Body>
SPARSEL_INLINE void for_each_row(const CopyBlock& block, const Body& body) {
  for_each_plane(block, [&](const Plane& plane) SPARSEL_INLINE_LAMBDA {
    for (int64_t row = 0; row < plane.rows; ++row) {
      body(plane.from + row * plane.from_row, plane.to + row * plane.to_row);
    }
  });
}

inline void copy_rows(const CopyBlock& block) {
  const int64_t bytes = block.sizes[2] * block.element_bytes;
  with_piece_of(bytes, [&]<int Piece>(Width<Piece>) {
    for_each_row(block, [=](const char* from, char* to)
                            SPARSEL_INLINE_LAMBDA { copy_row<Piece>(from, bytes, to); });
  });
}

/// Each row is one element, over and over.
template <class Bits>
void fill_rows(const CopyBlock& block) {
  const int64_t bytes = block.sizes[2] * int64_t{sizeof(Bits)};
  with_piece_of(bytes, [&]<int Piece>(Width<Piece>) {
    if constexpr (Piece >= sizeof(Bits)) {
      for_each_row(block, [=](const char* from, char* to) SPARSEL_INLINE_LAMBDA {
        const auto piece = broadcast<Piece / sizeof(Bits)>(load_raw<Bits>(from));
        cover<Piece>(bytes, [=](int64_t at) SPARSEL_INLINE_LAMBDA { store_raw(to + at, piece); });
      });
    }
  });
}

template <class Bits>
void copy_elements(const CopyBlock& block) {
  for_each_plane(block, [](Plane plane) SPARSEL_INLINE_LAMBDA {
    if (plane.columns < 8 && plane.columns < plane.rows) {  // The longer loop goes inside.
      plane = {plane.columns,  plane.rows, plane.from,      plane.from_column,
               plane.from_row, plane.to,   plane.to_column, plane.to_row};
    }
    for (int64_t row = 0; row < plane.rows; ++row) {
      const char* from = plane.from + row * plane.from_row;
      char* to = plane.to + row * plane.to_row;
      _Pragma("GCC unroll 4") for (int64_t at = 0; at < plane.columns; ++at) {
        store_raw(to + at * plane.to_column, load_raw<Bits>(from + at * plane.from_column));
      }
    }
  });
}

/// The side of the squares that are transposed in registers.
template <class Bits>
inline constexpr int kSquare = sizeof(Bits) == 1 ? 8 : 16 / sizeof(Bits);

template <int Half, class V, int... Lanes>
SPARSEL_INLINE V interleave(V a, V b, std::integer_sequence<int, Lanes...> /*lanes*/) {
  constexpr int kLanes = sizeof...(Lanes);
  return __builtin_shufflevector(a, b, (Half * kLanes / 2 + Lanes / 2 + Lanes % 2 * kLanes)...);
}

template <class Bits>
SPARSEL_INLINE void transpose_square(const char* from, int64_t from_stride, char* to,
                                     int64_t to_stride) {
  constexpr int kSide = kSquare<Bits>;
  constexpr auto kLanes = std::make_integer_sequence<int, kSide>();
  using Line = Vector<Bits, kSide>;
  Line lines[kSide];
  SPARSEL_UNROLL
  for (int at = 0; at < kSide; ++at) lines[at] = load_raw<Line>(from + at * from_stride);
  SPARSEL_UNROLL
  for (int round = 1; round < kSide; round *= 2) {
    Line mixed[kSide];
    SPARSEL_UNROLL
    for (int at = 0; at < kSide / 2; ++at) {
      mixed[2 * at] = interleave<0>(lines[at], lines[at + kSide / 2], kLanes);
      mixed[2 * at + 1] = interleave<1>(lines[at], lines[at + kSide / 2], kLanes);
    }
    SPARSEL_UNROLL
    for (int at = 0; at < kSide; ++at) lines[at] = mixed[at];
  }
  SPARSEL_UNROLL
  for (int at = 0; at < kSide; ++at) store_raw(to + at * to_stride, lines[at]);
}

/// The last squares of each side step back.
template <class Bits>
void transpose_planes(const CopyBlock& block) {
  constexpr int kSide = kSquare<Bits>;
  for_each_plane(block, [](const Plane& plane) SPARSEL_INLINE_LAMBDA {
    for (int64_t rows = 0; rows < plane.rows; rows += kSide) {
      const int64_t row = rows + kSide <= plane.rows ? rows : plane.rows - kSide;
      for (int64_t columns = 0; columns < plane.columns; columns += kSide) {
        const int64_t column = columns + kSide <= plane.columns ? columns : plane.columns - kSide;
        transpose_square<Bits>(plane.from + row * sizeof(Bits) + column * plane.from_column,
                               plane.from_column,
                               plane.to + row * plane.to_row + column * sizeof(Bits), plane.to_row);
      }
    }
  });
}

template <class Bits>
void copy_strided(const CopyBlock& block) {
  if (block.to_strides[2] == 1) {
    if (block.from_strides[2] == 0) return fill_rows<Bits>(block);
    const bool holds_square = block.sizes[1] >= kSquare<Bits> && block.sizes[2] >= kSquare<Bits>;
    if (block.from_strides[1] == 1 && holds_square) return transpose_planes<Bits>(block);
  }
  copy_elements<Bits>(block);
}

inline void copy_block(const CopyBlock& block) {
  if (block.from_strides[2] == 1 && block.to_strides[2] == 1) return copy_rows(block);
  if (block.element_bytes == 1) return copy_strided<uint8_t>(block);
  if (block.element_bytes == 2) return copy_strided<uint16_t>(block);
  return block.element_bytes == 4 ? copy_strided<uint32_t>(block) : copy_strided<uint64_t>(block);
}

template <int Piece, class Id>
void take_rows_by(const TakeBlock& given, const Id* ids) {
  constexpr int64_t kAhead = 16;
  constexpr int64_t kMostPrefetched = 8 * kCacheLine;  // The processor foresees the rest.
  constexpr int64_t kCachedBytes = int64_t{1} << 15;
  const TakeBlock block = given;
  const int64_t bytes = block.table.width;
  const int64_t table_bytes = block.table.rows * bytes;
  const int64_t prefetched = bytes < kMostPrefetched ? bytes : kMostPrefetched;
  const int64_t prefetch_end = table_bytes > kCachedBytes ? block.end - kAhead : 0;
  auto* out = static_cast<char*>(block.out);
  for (int64_t table = 0; table < block.tables; ++table) {
    const char* rows = static_cast<const char*>(block.table.data) + table * table_bytes;
    for (int64_t at = block.begin; at < block.end; ++at, out += bytes) {
      if (at < prefetch_end) prefetch_whole_row(rows, ids[at + kAhead], prefetched, bytes);
      copy_row<Piece>(rows + ids[at] * bytes, bytes, out);
    }
  }
}

inline void take_rows(const TakeBlock& block) {
  with_piece_of(block.table.width, [&]<int Piece>(Width<Piece>) {
    visit_indices(block.ids, [&](const auto* ids) { take_rows_by<Piece>(block, ids); });
  });
}

}  // namespace sparsel::cpu::SPARSEL_ISA
