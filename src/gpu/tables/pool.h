// The gather-and-reduce loop as lookups and updates need it.
//
// That of gather_reduce.h cuts one table's rows into tiles of columns, on the host. Here each
// feature has a width and a format that only the device knows, and an optimizer needs a row's whole
// gradient in one group of lanes. So a group takes one bag, and all of its columns.
//
// Long bags are shared through chunks: aligned stretches of entries that lie within one bag. An
// earlier launch gives each chunk a group, and the bag's group adds their sums in order.
#pragma once

#include "gpu/indices.h"
#include "gpu/tables/rows.h"

namespace sparsel::gpu {

inline constexpr int kPoolThreads = 128;
inline constexpr int kPoolBlocks = 8;  // On a multiprocessor, which leaves a thread 64 registers.

/// A lane's part of a tile: a quad in each half, so that neighbouring lanes read neighbours.
struct Sums {
  static constexpr int kParts = 2;

  Quad parts[kParts];
};

/// A row to add, or none if it is null.
struct Term {
  const char* row;
  float weight;
};

/// The entries from `begin` to `end`. Chunks cover those between the head and `resume`.
struct Share {
  SPARSEL_DEVICE int own_entries() const { return head + static_cast<int>(end - resume); }
  SPARSEL_DEVICE int64_t own_entry(int at) const {
    return at < head ? begin + at : resume + (at - head);
  }

  int64_t begin;
  int head;  // The entries before the first chunk.
  int64_t resume;
  int64_t end;
};

struct Pool {
  static constexpr int kChunkBits = 6;
  static constexpr int kChunk = 1 << kChunkBits;

  static SPARSEL_DEVICE Share uncut(int64_t begin, int64_t end) {
    return {begin, static_cast<int>(end - begin), end, end};
  }

  Grid grid(int64_t groups) const { return grid_for(groups << lane_bits, kPoolThreads); }

  SPARSEL_DEVICE int lanes() const { return 1 << lane_bits; }
  SPARSEL_DEVICE int lane() const { return threadIdx.x & (lanes() - 1); }
  SPARSEL_DEVICE int64_t group() const { return thread_index() >> lane_bits; }
  SPARSEL_DEVICE int tile_width() const { return Sums::kParts * kQuad << lane_bits; }
  SPARSEL_DEVICE int column_of(int first, int part) const {
    return first + (part * kQuad << lane_bits);
  }

  /// Every kChunk entries have a slot for a sum. A row that needs several has longer chunks.
  SPARSEL_DEVICE int64_t chunk_length(int width) const {
    int64_t length = kChunk;
    for (int64_t room = slot_width; room < width; room *= 2) length *= 2;
    return length;
  }

  SPARSEL_DEVICE float* sum_of_chunk(int64_t first_entry) const {
    return chunk_sums + (first_entry >> kChunkBits) * slot_width;
  }

  /// The chunk that starts at this entry, if there is one in a bag that ends at `end`.
  SPARSEL_DEVICE Share chunk_at(int64_t entry, int64_t end, int width) const {
    const int64_t length = chunk_length(width);
    return uncut(entry,
                 (entry & (length - 1)) == 0 && entry + length <= end ? entry + length : entry);
  }

  SPARSEL_DEVICE Share share(int64_t begin, int64_t end, int width) const {
    if (end - begin < kChunk) return uncut(begin, end < begin ? begin : end);
    const int64_t length = chunk_length(width);
    const int64_t cut = (begin + length - 1) & -length;
    if (cut + length > end) return uncut(begin, end);
    return {begin, static_cast<int>(cut - begin), end & -length, end};
  }

  /// This lane's part, from column `first` on, of the sum of term_of(entry) over its own entries.
  template <class Reader, class TermOf>
  SPARSEL_DEVICE Sums sum_entries(const Reader& reader, const TermOf& term_of, const Share& share,
                                  int first, int width) const {
    constexpr int kDepth = Reader::kDepth;
    // Past the end of a row or a bag, something is read again, so that the loads have no branches.
    const int columns[Sums::kParts] = {first,
                                       column_of(first, 1) < width ? column_of(first, 1) : first};
    const int count = share.own_entries();
    Sums sums{};
    SPARSEL_NO_UNROLL
    for (int done = 0; done < count; done += kDepth) {
      Term terms[kDepth];
      typename Reader::Fetched fetched[kDepth][Sums::kParts];
      SPARSEL_UNROLL
      for (int i = 0; i < kDepth; ++i) {
        terms[i] = term_of(share.own_entry(std::min(done + i, count - 1)));
        if (done + i >= count) terms[i].row = nullptr;
      }
      SPARSEL_UNROLL
      for (int i = 0; i < kDepth; ++i) {
        SPARSEL_UNROLL
        for (int part = 0; part < Sums::kParts; ++part) {
          fetched[i][part] = terms[i].row != nullptr ? reader.load(terms[i].row, columns[part])
                                                     : typename Reader::Fetched{};
        }
      }
      SPARSEL_UNROLL
      for (int i = 0; i < kDepth; ++i) {
        SPARSEL_UNROLL
        for (int part = 0; part < Sums::kParts; ++part) {
          if (terms[i].row != nullptr)
            reader.add(sums.parts[part], fetched[i][part], terms[i].weight);
        }
      }
    }
    return sums;
  }

  SPARSEL_DEVICE void add_chunks(Sums& sums, const Share& share, int first, int width) const {
    if (share.begin + share.head == share.resume) return;
    const int64_t length = chunk_length(width);
    SPARSEL_UNROLL
    for (int part = 0; part < Sums::kParts; ++part) {
      const int column = column_of(first, part);
      if (column >= width) break;
      SPARSEL_UNROLL_FOUR
      for (int64_t entry = share.begin + share.head; entry < share.resume; entry += length) {
        const Quad sum = *reinterpret_cast<const Quad*>(sum_of_chunk(entry) + column);
        FloatReader::add(sums.parts[part], sum, 1);
      }
    }
  }

  SPARSEL_DEVICE void store_chunk(const Sums& sums, const Share& chunk, int first,
                                  int width) const {
    SPARSEL_UNROLL
    for (int part = 0; part < Sums::kParts; ++part) {
      const int column = column_of(first, part);
      if (column < width)
        *reinterpret_cast<Quad*>(sum_of_chunk(chunk.begin) + column) = sums.parts[part];
    }
  }

  int lane_bits;
  int64_t slot_width;
  int64_t slots;
  float* chunk_sums;
};

/// The lanes of a group, for rows of about this width.
inline int lane_bits_for(int64_t width) {
  return std::min(bits_below(ceil_div(width, Sums::kParts * kQuad)), kGroupBits);
}

/// Owns what a Pool points to. Only the sizes count, so every card adds in the same order.
class PoolMemory {
 public:
  /// `entries` may be 0 if no bag is long.
  PoolMemory(Call& call, int64_t entries, int64_t mean_width)
      : pool_{lane_bits_for(mean_width),
              int64_t{2 * kQuad} << bits_below(ceil_div(mean_width, kQuad)),
              entries >> Pool::kChunkBits, nullptr},
        sums_(call.context().allocate(DType::kFloat32, {pool_.slots, pool_.slot_width})) {
    pool_.chunk_sums = sums_.mutable_data<float>();
  }

  const Pool& pool() const { return pool_; }

 private:
  Pool pool_;
  Array sums_;
};

}  // namespace sparsel::gpu
