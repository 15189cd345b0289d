#include "cpu/tables/pooling.h"

#include <algorithm>

#include "cpu/parallel.h"
#include "ops/shapes.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kFloatsInLine = 16;

int64_t widest(std::span<const Piece> pieces) {
  int64_t width = 0;
  for (const Piece& piece : pieces) width = std::max(width, piece.pool.gather.table.width);
  return width;
}

/// Adds up the partial results of a long row in block order, and delivers the total.
void finish_long_row(const Piece& piece, const LongRow& long_row, float* partials, int64_t stride) {
  const int64_t width = piece.pool.gather.table.width;
  float* total = partials + long_row.first_block * stride;
  for (int64_t block = 1; block < long_row.blocks; ++block) {
    for (int64_t at = 0; at < width; ++at) total[at] += total[block * stride + at];
  }
  if (piece.pool.gather.reduce == Reduce::kMean) {
    const auto length = static_cast<float>(long_row.length);
    for (int64_t at = 0; at < width; ++at) total[at] /= length;
  }
  if (piece.sink.take != nullptr) return piece.sink.take(piece.sink.state, long_row.row, total);
  std::copy_n(total, width, piece.out + (long_row.row - piece.first_row) * piece.out_stride);
}

}  // namespace

void pool_pieces(Context& context, const RowWalk& walk, std::span<const Piece> pieces,
                 FunctionRef<void(int64_t, int64_t, int64_t)> on_bad_id) {
  if (pieces.empty()) return;
  const int64_t count = std::ssize(pieces);
  const int64_t width = widest(pieces);
  const Chunks chunks(context, walk.steps(), RowWalk::grain(width));
  // A row for each block of a long row, then one for each worker, well apart from the others'.
  const int64_t stride = ceil_div(width, kFloatsInLine) * kFloatsInLine;
  const int64_t worker_stride = stride + 64 * kFloatsInLine;
  Scratch<float> scratch(
      context, walk.blocks() * stride + worker_count(context, chunks.count()) * worker_stride);
  float* partials = scratch.data();

  const auto run = [&](int64_t place, int64_t first_step, int64_t end_step, float* own_row) {
    const Piece& piece = pieces[place];
    const PoolKernel kernel =
        embedding_kernels().pool_kernel(piece.format, piece.pool.gather.table.width);
    walk.walk(first_step, end_step, piece.first_row, piece.end_row,
              [&](RowBatch& batch, int64_t at) {
                PoolTarget target{.stride = 0, .sink = {}, .first_row = at};
                if (batch.partial) {
                  batch.out = partials + at * stride;
                } else if (piece.sink.take != nullptr) {
                  batch.out = own_row;
                  target.sink = piece.sink;
                  if (piece.prefetch != nullptr) piece.prefetch(piece.sink.state, at);
                } else {
                  batch.out = piece.out + (at - piece.first_row) * piece.out_stride;
                  target.stride = piece.out_stride;
                }
                if (kernel(piece.pool, batch, target)) return;
                on_bad_id(place, batch.first_entry, batch.first_entry + batch.bounds[batch.rows]);
              });
  };
  parallel_tasks(context, chunks.count(), [&](int64_t chunk, int worker) {
    const int64_t begin = chunks.begin(chunk);
    const int64_t end = chunks.end(chunk);
    int64_t place = partition_point(
        count, [&](int64_t at) { return walk.step_of_row(pieces[at].end_row) <= begin; });
    for (; place < count && walk.step_of_row(pieces[place].first_row) < end; ++place) {
      run(place, std::max(begin, walk.step_of_row(pieces[place].first_row)),
          std::min(end, walk.step_of_row(pieces[place].end_row)),
          partials + walk.blocks() * stride + worker * worker_stride);
    }
  });

  const std::vector<LongRow>& long_rows = walk.long_rows();
  parallel_ranges(
      context, std::ssize(long_rows), RowWalk::grain(width), [&](int64_t begin, int64_t end) {
        for (const LongRow& long_row : std::span(long_rows).subspan(begin, end - begin)) {
          const int64_t place = partition_point(
              count, [&](int64_t at) { return pieces[at].end_row <= long_row.row; });
          if (place == count || long_row.row < pieces[place].first_row) continue;
          finish_long_row(pieces[place], long_row, partials, stride);
        }
      });
}

}  // namespace sparsel::cpu
