// The gather-and-reduce loop: for each row of a batch, read table rows by id, scale and reduce
// them.
#pragma once

#include "cpu/simd/reducers.h"
#include "cpu/simd/stage.h"
#include "cpu/simd_kernels.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// One tile's columns of the table rows that a staged batch refers to.
template <class Reducer>
struct TileReader {
  using Tile = typename Reducer::Tile;
  using T = typename Tile::T;

  SPARSEL_INLINE void prefetch_row(int64_t id) const {
    const uintptr_t row = address_of_row(columns, id, stride);
    prefetch<(Tile::kBytes > kCacheLine ? Tile::kBytes - kCacheLine : 1)>(row);
    if constexpr (Tile::kLanes > 1) prefetch<1>(row + tile.bytes() - 1);
  }

  SPARSEL_INLINE void read(Reducer& reducer, int64_t entry) {
    // Prefetching even a cached table is cheaper than a branch that decides whether to.
    prefetch_row(ids_ahead[entry]);
    if (const int64_t id = ids[entry]; is_row(id, rows)) [[likely]] {
      const T* row = columns + id * stride;
      asm("" : "+r"(row));  // Keeps the address in one register: indexed loads are slower.
      reducer.include(tile, row, weights[entry], static_cast<int>(entry));
    } else {
      met_bad_id = true;
    }
  }

  SPARSEL_INLINE Reducer reduce(const Gather& gather, int64_t entry, int64_t end) {
    Reducer reducer(gather, static_cast<int>(entry));
    // A narrow tile would wait for its own last result, so long rows take turns with four.
    if constexpr (Tile::kCount <= 2 && !Reducer::kTracksArg &&
                  !std::is_integral_v<typename Tile::Scalar>) {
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
  int64_t rows;
  int64_t stride;
  const int64_t* ids;
  const int64_t* ids_ahead;
  const typename Tile::Scalar* weights;
  bool met_bad_id = false;
};

/// Makes the first NaN of each column the result of a row's min or max.
template <class T>
__attribute__((noinline, cold)) void restore_nans(const Gather& gather, const RowBatch& batch,
                                                  const int64_t* ids, const Accumulator<T>* weights,
                                                  int row) {
  const int64_t width = gather.table.width;
  for (int entry = batch.bounds[row + 1] - 1; entry >= batch.bounds[row]; --entry) {
    const int64_t id = ids[entry];
    if (!is_row(id, gather.table.rows)) continue;
    const T* source = static_cast<const T*>(gather.table.data) + id * width;
    for (int64_t column = 0, at = row * width; column < width; ++column, ++at) {
      const auto product = weights[entry] * load<1>(source + column);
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

/// Takes its arguments by value, so that stores to the output cannot be thought to change them.
template <class Reducer, bool ManyTiles>
SPARSEL_INLINE bool reduce_rows(const Gather gather, const RowBatch batch, const int64_t* ids,
                                const typename Reducer::Scalar* weights) {
  using Tile = typename Reducer::Tile;
  using T = typename Tile::T;
  using Scalar = typename Tile::Scalar;
  const auto* table = static_cast<const T*>(gather.table.data);
  const int64_t width = Tile::kLanes == 1 ? Tile::kCount : gather.table.width;
  const Tile tile(width);
  TileReader<Reducer> reader{
      tile, table, gather.table.rows, width, ids, ids + lookahead<T>(width), weights};

  for (int row = 0; row < batch.rows; ++row) {
    const int begin = batch.bounds[row];
    const int length = batch.bounds[row + 1] - begin;
    [[maybe_unused]] bool recheck = false;
    // Like the last vector of a tile, the last tile of a row steps back to end with the row.
    for (int64_t next = 0; next < (ManyTiles ? width : 1); next += Tile::kElements) {
      const int64_t column = !ManyTiles || next < width - tile.span ? next : width - tile.span;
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
      if (recheck && !reader.met_bad_id) restore_nans<T>(gather, batch, ids, weights, row);
    }
  }
  return !reader.met_bad_id;
}

/// Sums of a single column, where a row is too short for a vector and its loop would mostly be
/// mispredicted. All products are formed first, and each row then adds up whole vectors of them.
template <class T>
bool sum_column(const Gather gather, const RowBatch batch, const int64_t* ids,
                const Accumulator<T>* weights) {
  using Scalar = Accumulator<T>;
  constexpr int kLanes = kVectorBytes / sizeof(Scalar);
  using V = Vector<Scalar, kLanes>;
  const auto* table = static_cast<const T*>(gather.table.data);
  const int64_t entries = batch.bounds[batch.rows];
  Scalar products[kBlock + 2 * kLanes];
  _Pragma("GCC unroll 4") for (int64_t entry = 0; entry < entries; ++entry) {
    const int64_t id = ids[entry];
    if (!is_row(id, gather.table.rows)) return false;
    products[entry] = weights[entry] * load<1>(table + id);
  }
  for (int extra = 0; extra < 2 * kLanes; ++extra) products[entries + extra] = 0;

  const V lanes = lane_numbers<Scalar, kLanes>();
  for (int row = 0; row < batch.rows; ++row) {
    const int length = batch.bounds[row + 1] - batch.bounds[row];
    const Scalar* next = products + batch.bounds[row];
    V even{};
    V odd{};
    int left = length;
    for (; left > 2 * kLanes; left -= 2 * kLanes, next += 2 * kLanes) {
      even += load_raw<V>(next);
      odd += load_raw<V>(next + kLanes);
    }
    even += lanes < static_cast<Scalar>(left) ? load_raw<V>(next) : V{};
    odd += lanes + Scalar{kLanes} < static_cast<Scalar>(left) ? load_raw<V>(next + kLanes) : V{};
    const Scalar sum = sum_lanes<Scalar, kLanes>(even + odd);
    if (batch.partial) {
      static_cast<Scalar*>(batch.out)[row] = sum;
    } else {
      const bool divides = gather.reduce == Reduce::kMean;
      store<1>(static_cast<T*>(batch.out) + row,
               divides ? sum / static_cast<Scalar>(length > 0 ? length : 1) : sum);
    }
  }
  return true;
}

/// The kernel that stages a batch of T and runs `Loop` over it.
template <class T, auto Loop>
bool gather_reduce(const Gather& gather, const RowBatch& batch) {
  const int entries = batch.bounds[batch.rows];
  IdStage id_stage;
  WeightStage<T> weight_stage;
  const auto* weights = weight_stage.view(gather, batch.first_entry, entries);
  const int64_t* ids = id_stage.view(gather.ids, batch.first_entry, entries, gather.entries);
  return weights != nullptr && Loop(gather, batch, ids, weights);
}

}  // namespace sparsel::cpu::SPARSEL_ISA
