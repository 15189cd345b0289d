// The gather-and-reduce loop: for each row of a batch, read table rows by id, scale and reduce
// them.
#pragma once

#include "cpu/kernels.h"
#include "cpu/simd/reducers.h"
#include "cpu/simd/stage.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// One tile's columns of the table rows that a staged batch refers to.
template <class Reducer>
struct TileReader {
  using Tile = typename Reducer::Tile;
  using T = typename Tile::T;

  SPARSEL_INLINE void read(Reducer& reducer, int entry) const {
    if (prefetches) {
      constexpr int kBytes = Tile::kElements * sizeof(T);
      const auto ahead = reinterpret_cast<uintptr_t>(columns + ids[entry + kLookahead] * width);
      prefetch<kBytes>(ahead);
      if (straddles) prefetch<1>(ahead + tile.span * sizeof(T) - 1);
    }
    reducer.include(tile, columns + ids[entry] * width, weights[entry], entry);
  }

  SPARSEL_INLINE Reducer reduce(const Gather& gather, int entry, int end) const {
    Reducer reducer(gather, entry);
    // A narrow tile would wait for its own last result, so long rows take turns with four.
    if constexpr (Tile::kCount <= 2 && !Reducer::kTracksArg && !std::is_integral_v<T>) {
      if (end - entry >= 16) {
        Reducer second = reducer;
        Reducer third = reducer;
        Reducer fourth = reducer;
        for (; entry + 4 <= end; entry += 4) {
          read(reducer, entry);
          read(second, entry + 1);
          read(third, entry + 2);
          read(fourth, entry + 3);
        }
        reducer.merge(second);
        third.merge(fourth);
        reducer.merge(third);
      }
    }
    for (; entry < end; ++entry) read(reducer, entry);
    return reducer;
  }

  Tile tile;
  const T* columns;
  int64_t width;
  const int64_t* ids;
  const typename Tile::Scalar* weights;
  bool prefetches;
  bool straddles;  // Whether a tile may end in one more cache line than its size suggests.
};

/// Makes the first NaN of each column the result of a row's min or max.
template <class T>
__attribute__((noinline, cold)) void restore_nans(const Gather& gather, const RowBatch& batch,
                                                  const Stage<T>& stage, int row) {
  const int64_t width = gather.table.width;
  for (int entry = batch.bounds[row + 1] - 1; entry >= batch.bounds[row]; --entry) {
    const T* source = static_cast<const T*>(gather.table.data) + stage.rows.ids[entry] * width;
    for (int64_t column = 0, at = row * width; column < width; ++column, ++at) {
      const auto product = stage.weights[entry] * load<1>(source + column);
      if (!__builtin_isnan(product)) continue;
      if (batch.partial) {
        static_cast<Accumulator<T>*>(batch.out)[at] = product;
      } else {
        store<1>(static_cast<T*>(batch.out) + at, product);
      }
      if (batch.arg != nullptr) batch.arg[at] = batch.first_entry + entry;
    }
  }
}

template <class Reducer, class T>
SPARSEL_INLINE void reduce_rows(const Gather gather, const RowBatch batch, const Stage<T>& stage) {
  using Tile = typename Reducer::Tile;
  using Scalar = typename Tile::Scalar;
  constexpr int64_t kTileBytes = Tile::kElements * sizeof(T);
  constexpr int64_t kAlignment = kTileBytes < kCacheLine ? kTileBytes : kCacheLine;
  const auto* table = static_cast<const T*>(gather.table.data);
  const int64_t width = Tile::kLanes == 1 ? Tile::kCount : gather.table.width;
  const Tile tile(width);
  const bool straddles =
      (reinterpret_cast<uintptr_t>(table) | width * sizeof(T) | kTileBytes) % kAlignment != 0;
  TileReader<Reducer> reader{
      .tile = tile,
      .columns = table,
      .width = width,
      .ids = stage.rows.ids,
      .weights = stage.weights,
      .prefetches = gather.ids.data != nullptr && exceeds_cache<T>(gather.table),
      .straddles = straddles};

  for (int row = 0; row < batch.rows; ++row) {
    const int begin = batch.bounds[row];
    const int length = batch.bounds[row + 1] - begin;
    [[maybe_unused]] bool recheck = false;
    // Like the last vector of a tile, the last tile of a row steps back to end with the row.
    for (int64_t next = 0; next < width; next += Tile::kElements) {
      const int64_t column = next < width - tile.span ? next : width - tile.span;
      const int64_t at = row * width + column;
      reader.columns = table + column;
      Reducer reducer = reader.reduce(gather, begin, begin + length);

      reducer.finish(gather, length, batch.partial);
      if (!std::is_same_v<T, Scalar> && batch.partial) {
        tile.write(static_cast<Scalar*>(batch.out) + at, reducer.result);
      } else {
        tile.write(static_cast<T*>(batch.out) + at, reducer.result);
      }
      if constexpr (Reducer::kTracksArg) {
        const int64_t base = length > 0 ? batch.first_entry : gather.entries - begin;
        SPARSEL_UNROLL
        for (int i = 0; i < Tile::kCount; ++i) {
          store_raw(batch.arg + at + tile.offset(i),
                    convert<int64_t, Tile::kLanes>(reducer.arg[i]) + base);
        }
      }
      if constexpr (Reducer::kSkipsNan) recheck |= reducer.may_have_skipped_nan();
    }
    if constexpr (Reducer::kSkipsNan) {
      if (recheck) restore_nans(gather, batch, stage, row);
    }
  }
}

template <class Reducer>
bool gather_reduce(const Gather& gather, const RowBatch& batch) {
  using T = typename Reducer::Tile::T;
  Stage<T> stage;
  if (!stage.fill(gather, batch.first_entry, batch.bounds[batch.rows])) return false;
  reduce_rows<Reducer>(gather, batch, stage);
  return true;
}

}  // namespace sparsel::cpu::SPARSEL_ISA
