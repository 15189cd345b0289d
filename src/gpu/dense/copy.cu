// Rows that both arrays hold in one piece move in the widest words that their addresses allow. If
// the arrays are dense along different dimensions, tiles are turned in shared memory.
#include <bit>

#include "gpu/backend.h"
#include "gpu/dense/nest.h"
#include "gpu/elements.h"
#include "gpu/threads.h"

namespace sparsel::gpu {
namespace {

enum CopyEnd : uint8_t { kFrom, kTo, kCopyEnds };

template <class Word>
inline constexpr int kWordsInFlight = sizeof(Word) < kVectorBytes ? 4 : 1;

template <class Word>
SPARSEL_KERNEL(kBlockThreads)
void copy_words(const Word* from, Word* to, int64_t count, NestWalker<kCopyEnds> walker) {
  constexpr int kWords = kWordsInFlight<Word>;
  const int64_t first = int64_t{blockIdx.x} * kWords * kBlockThreads + threadIdx.x;
  Word words[kWords];
  int64_t targets[kWords];
  SPARSEL_UNROLL
  for (int i = 0; i < kWords; ++i) {
    const auto offsets = walker.offsets_of(std::min(first + i * kBlockThreads, count - 1));
    words[i] = from[offsets[kFrom]];
    targets[i] = offsets[kTo];
  }
  SPARSEL_UNROLL
  for (int i = 0; i < kWords; ++i) {
    if (first + i * kBlockThreads < count) to[targets[i]] = words[i];
  }
}

/// Moves `Word`s of `elements` elements each, which lie along the last dimension.
template <class Word>
void copy_as(Call& call, const dense::CopyPlan& plan, int elements) {
  NestWalker<kCopyEnds> walker;
  const int last = plan.nest.rank - 1;
  walker.add_dimension(plan.nest.sizes[last] / elements,
                       {plan.from_strides[last], plan.to_strides[last]});
  for (int dim = last - 1; dim >= 0; --dim) {
    walker.add_dimension(plan.nest.sizes[dim],
                         {plan.from_strides[dim] / elements, plan.to_strides[dim] / elements});
  }
  launch<copy_words<Word>>(call.stream(), grid_for(ceil_div(walker.count(), kWordsInFlight<Word>)),
                           static_cast<const Word*>(plan.from), static_cast<Word*>(plan.to),
                           walker.count(), walker);
}

int widest_word(const dense::CopyPlan& plan) {
  const int last = plan.nest.rank - 1;
  if (plan.from_strides[last] != 1 || plan.to_strides[last] != 1) return plan.element_bytes;
  uint64_t elements = plan.nest.sizes[last];
  for (int dim = 0; dim < last; ++dim) elements |= plan.from_strides[dim] | plan.to_strides[dim];
  const uint64_t bits = elements * plan.element_bytes | reinterpret_cast<uintptr_t>(plan.from) |
                        reinterpret_cast<uintptr_t>(plan.to) | kVectorBytes;
  return 1 << std::countr_zero(bits);
}

/// A matrix that the source holds row by row, and the target column by column.
struct Turn {
  static constexpr int kTile = kGroupLanes;

  int64_t rows;
  int64_t columns;
  int64_t row_stride;     // In the source.
  int64_t column_stride;  // In the target.
  Divisor by_row_tiles;
  Divisor by_column_tiles;
  NestWalker<kCopyEnds> matrices;
};

template <class Bits>
SPARSEL_KERNEL(kBlockThreads)
void turn_tiles(const Bits* from, Bits* to, Turn turn) {
  constexpr int kTile = Turn::kTile;
  constexpr int kLines = kBlockThreads / kTile;
  // The padding puts the elements of a column into different banks.
  __shared__ Bits tile[kTile][kTile + (sizeof(Bits) < 4 ? 4 / sizeof(Bits) : 1)];
  const Divisor::Result across = turn.by_column_tiles.divide(blockIdx.x);
  const Divisor::Result down = turn.by_row_tiles.divide(across.quotient);
  const auto offsets = turn.matrices.offsets_of(static_cast<int64_t>(down.quotient));
  const auto row = static_cast<int64_t>(down.remainder * kTile);
  const auto column = static_cast<int64_t>(across.remainder * kTile);
  const int lane = threadIdx.x % kTile;
  const int first_line = threadIdx.x / kTile;

  // Past an edge, the last element is read again, so that the loads have no branches.
  from += offsets[kFrom] + std::min(column + lane, turn.columns - 1);
  SPARSEL_UNROLL
  for (int done = 0; done < kTile; done += kLines) {
    const int line = first_line + done;
    tile[line][lane] = from[std::min(row + line, turn.rows - 1) * turn.row_stride];
  }
  device::sync_block();
  SPARSEL_UNROLL
  for (int done = 0; done < kTile; done += kLines) {
    const int line = first_line + done;
    if (row + lane >= turn.rows || column + line >= turn.columns) break;
    to[offsets[kTo] + (column + line) * turn.column_stride + row + lane] = tile[lane][line];
  }
}

/// None unless each array is dense along a dimension of its own, which fills enough of a tile.
std::optional<Turn> turn_for(const dense::CopyPlan& plan) {
  const auto dense_dimension = [&](const dense::Strides& strides) {
    int dim = plan.nest.rank - 1;
    while (dim >= 0 && (strides[dim] != 1 || plan.nest.sizes[dim] < Turn::kTile / 4)) --dim;
    return dim;
  };
  const int across = dense_dimension(plan.from_strides);
  const int down = dense_dimension(plan.to_strides);
  if (across < 0 || down < 0 || across == down) return std::nullopt;
  Turn turn{.rows = plan.nest.sizes[down],
            .columns = plan.nest.sizes[across],
            .row_stride = plan.from_strides[down],
            .column_stride = plan.to_strides[across],
            .by_row_tiles = Divisor(ceil_div(plan.nest.sizes[down], Turn::kTile)),
            .by_column_tiles = Divisor(ceil_div(plan.nest.sizes[across], Turn::kTile)),
            .matrices = {}};
  for (int dim = plan.nest.rank - 1; dim >= 0; --dim) {
    if (dim == across || dim == down) continue;
    turn.matrices.add_dimension(plan.nest.sizes[dim],
                                {plan.from_strides[dim], plan.to_strides[dim]});
  }
  return turn;
}

template <class Visitor>
void visit_word(int bytes, const Visitor& visitor) {
  if (bytes == 1) return visitor(uint8_t{});
  if (bytes == 2) return visitor(uint16_t{});
  bytes == 4 ? visitor(uint32_t{}) : visitor(uint64_t{});
}

}  // namespace

void copy_elements(Call& call, const dense::CopyPlan& plan) {
  if (plan.nest.rank == 1 && plan.from_strides[0] == 1 && plan.to_strides[0] == 1) {
    return runtime::copy_on_device(plan.to, plan.from, plan.nest.elements * plan.element_bytes,
                                   call.stream());
  }
  if (const std::optional<Turn> turn = turn_for(plan)) {
    const int64_t tiles = turn->matrices.count() * ceil_div(turn->rows, Turn::kTile) *
                          ceil_div(turn->columns, Turn::kTile);
    return visit_word(plan.element_bytes, [&]<class Bits>(Bits) {
      launch<turn_tiles<Bits>>(call.stream(), grid_for(tiles * kBlockThreads),
                               static_cast<const Bits*>(plan.from), static_cast<Bits*>(plan.to),
                               *turn);
    });
  }
  const int bytes = widest_word(plan);
  const int elements = bytes / plan.element_bytes;
  if (bytes == kVectorBytes) return copy_as<Pack<uint64_t, 2>>(call, plan, elements);
  visit_word(bytes, [&]<class Word>(Word) { copy_as<Word>(call, plan, elements); });
}

const Provides<dense::run_copy, copy_elements> kCopyElements;

}  // namespace sparsel::gpu
