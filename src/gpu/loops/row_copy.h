// The segmented copy. Each thread fills whole vectors of the output and asks where they come from,
// so the work is even however long the segments are.
#pragma once

#include "gpu/elements.h"
#include "gpu/indices.h"
#include "ops/divisor.h"

namespace sparsel::gpu {

/// From some row of the output on, at least `rows` rows are the source's from row `from` on. A row
/// that the source lacks is padding, so no answer can lead outside an array.
struct Run {
  static constexpr int64_t kPadding = -1;

  int64_t from;
  int64_t rows;
};

struct RowCopy {
  using Vector = Pack<uint64_t, 2>;
  static constexpr int kVectors = 2;  // That a thread has in flight.

  /// The bytes that follow one of the output, and where they come from; null for padding.
  struct Bytes {
    const char* from;
    int64_t size;
  };

  template <class Locate>
  SPARSEL_DEVICE Bytes bytes_at(int64_t at, const Locate& locate) const {
    const Divisor::Result place = by_row_bytes.divide(at);
    const auto row = static_cast<int64_t>(place.quotient);
    const auto skipped = static_cast<int64_t>(place.remainder);
    const Run run = locate(row);
    const int64_t rows = clamp(run.rows, 1, out_rows - row);
    if (!is_valid_id(run.from, source_rows)) return {nullptr, rows * row_bytes - skipped};
    return {source + run.from * row_bytes + skipped,
            std::min(rows, source_rows - run.from) * row_bytes - skipped};
  }

  static SPARSEL_DEVICE bool fills_vector(const Bytes& bytes) {
    return bytes.size >= kVectorBytes && is_aligned(bytes.from, sizeof(uint32_t));
  }

  SPARSEL_DEVICE Vector load(const char* from) const {
    if (from == nullptr) return {{padding, padding}};
    if (is_aligned(from, kVectorBytes)) {
      return device::load_constant(reinterpret_cast<const Vector*>(from));
    }
    if (is_aligned(from, sizeof(uint64_t))) {
      const auto* halves = reinterpret_cast<const uint64_t*>(from);
      return {{halves[0], halves[1]}};
    }
    const auto* words = reinterpret_cast<const uint32_t*>(from);
    return {{words[0] | uint64_t{words[1]} << 32, words[2] | uint64_t{words[3]} << 32}};
  }

  template <class Bits>
  SPARSEL_DEVICE void move(int64_t at, const char* from) const {
    *reinterpret_cast<Bits*>(out + at) =
        from == nullptr ? static_cast<Bits>(padding) : *reinterpret_cast<const Bits*>(from);
  }

  /// For a vector in which a run ends, or whose source is not aligned.
  template <class Locate>
  SPARSEL_DEVICE void move_elements(int64_t at, Bytes bytes, const Locate& locate) const {
    const int64_t end = std::min(at + kVectorBytes, out_rows * row_bytes);
    SPARSEL_NO_UNROLL
    for (; at < end; at += element_bytes) {
      if (bytes.size == 0) bytes = bytes_at(at, locate);
      if (element_bytes == 1) move<uint8_t>(at, bytes.from);
      if (element_bytes == 2) move<uint16_t>(at, bytes.from);
      if (element_bytes == 4) move<uint32_t>(at, bytes.from);
      if (element_bytes == 8) move<uint64_t>(at, bytes.from);
      if (bytes.from != nullptr) bytes.from += element_bytes;
      bytes.size -= element_bytes;
    }
  }

  const char* source;
  int64_t source_rows;
  char* out;
  int64_t out_rows;
  int64_t row_bytes;
  Divisor by_row_bytes;
  int element_bytes;
  uint64_t padding;
};

template <class Locate>
SPARSEL_KERNEL(kBlockThreads, 5)
void copy_vectors(RowCopy copy, Locate locate) {
  constexpr int kVectors = RowCopy::kVectors;
  constexpr int kStride = kBlockThreads * kVectorBytes;
  const int64_t first = int64_t{blockIdx.x} * kVectors * kStride + threadIdx.x * kVectorBytes;
  RowCopy::Bytes bytes[kVectors]{};
  RowCopy::Vector vectors[kVectors]{};
  SPARSEL_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const int64_t at = first + i * kStride;
    if (at < copy.out_rows * copy.row_bytes) bytes[i] = copy.bytes_at(at, locate);
    if (RowCopy::fills_vector(bytes[i])) vectors[i] = copy.load(bytes[i].from);
  }
  SPARSEL_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const int64_t at = first + i * kStride;
    if (RowCopy::fills_vector(bytes[i])) {
      *reinterpret_cast<RowCopy::Vector*>(copy.out + at) = vectors[i];
    } else {
      copy.move_elements(at, bytes[i], locate);
    }
  }
}

/// Fills `out`, which is aligned for vectors, with rows of `width` elements. locate(row) gives a
/// Run, and `padding` is eight bytes of elements.
template <class Locate>
void copy_rows(Call& call, const MutableView& out, const View& source, int64_t width,
               const Locate& locate, uint64_t padding = 0) {
  if (out.size() == 0) return;
  const int element_bytes = size_of(out.dtype());
  const RowCopy copy{.source = source.data<char>(),
                     .source_rows = source.size() / width,
                     .out = out.mutable_data<char>(),
                     .out_rows = out.size() / width,
                     .row_bytes = width * element_bytes,
                     .by_row_bytes = Divisor(width * element_bytes),
                     .element_bytes = element_bytes,
                     .padding = padding};
  const int64_t threads = ceil_div(out.size() * element_bytes, RowCopy::kVectors * kVectorBytes);
  launch<copy_vectors<Locate>>(call.stream(), grid_for(threads), copy, locate);
}

}  // namespace sparsel::gpu
