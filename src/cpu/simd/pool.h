// The gather-and-reduce loop as lookups and updates need it: rows of any format and stride in,
// float32 out, and a sink that may take each result at once.
#pragma once

#include "cpu/simd/gather_reduce.h"
#include "cpu/tables/simd_kernels.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// The processor does not foresee writes that jump from row to row of a wide result.
inline constexpr int kOutputLookahead = 16;
inline constexpr int kBurst = 16;

template <class Reducer, bool ManyTiles>
bool pool_rows(const Pool& given_pool, const RowBatch& given_batch,
               const PoolTarget& given_target) {
  using Tile = typename Reducer::Tile;
  // Copies, so that stores to the output cannot be thought to change them.
  const Gather gather = given_pool.gather;
  const RowBatch batch = given_batch;
  const PoolTarget target = given_target;
  const auto* table = static_cast<const uint8_t*>(gather.table.data);
  const int64_t width = gather.table.width;
  const int entries = batch.bounds[batch.rows];

  IdStage id_stage;
  WeightStage<float> weight_stage;
  const int64_t* ids = id_stage.view(gather.ids, batch.first_entry, entries, gather.entries);
  const int64_t ahead = lookahead<uint8_t>(width * Tile::kBytes / Tile::kElements);
  TileReader<Reducer> reader{Tile(given_pool),
                             table,
                             gather.table.rows,
                             given_pool.stride,
                             ids,
                             ids + ahead,
                             weight_stage.view(gather, batch.first_entry, entries)};
  // The batch before this one may have been another table's, or another thread's.
  for (int entry = 0; entry < ahead && entry < entries; ++entry) reader.prefetch_row(ids[entry]);

  int64_t touched = ahead;
  auto* out = static_cast<float*>(batch.out);
  for (int row = 0; row < batch.rows; ++row, out += target.stride) {
    if (target.stride > width) prefetch_whole_row(out, kOutputLookahead, width, target.stride);
    const int begin = batch.bounds[row];
    const int end = batch.bounds[row + 1];
    // A prefetch cannot retire before its page is found. Between short bags, only a burst of them
    // gets several page walks under way at once.
    if (end + ahead > touched && end - begin < kBurst) {
      touched = touched > end ? touched : end;
      for (const int64_t stop = touched + kBurst; touched < stop; ++touched) {
        if (touched < entries) prefetch<1>(address_of_row(table, ids[touched], reader.stride));
      }
    }
    for (int64_t next = 0; next < (ManyTiles ? width : 1); next += Tile::kElements) {
      const int64_t last = width - reader.tile.span;
      const int64_t column = !ManyTiles || next < last ? next : last;
      reader.columns = table + reader.tile.move_to(column);
      Reducer reducer = reader.reduce(gather, begin, end);
      reducer.finish(gather, end - begin, batch.partial);
      reader.tile.write(out + column, reducer.result);
    }
    if (target.sink.take) target.sink.take(target.sink.state, target.first_row + row, out);
  }
  return !reader.met_bad_id;
}

}  // namespace sparsel::cpu::SPARSEL_ISA
