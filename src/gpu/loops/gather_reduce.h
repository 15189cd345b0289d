// The gather-and-reduce loop.
//
// A block takes one stretch of the path (see path.h) and one tile of columns. It copies the ids and
// weights of its steps to shared memory, checking them on the way. Each group of lanes then walks
// an equal share, with several rows of the table in flight, across row ends.
//
// A row that is cut has a tail in each share that does not finish it, and a head in the one that
// does. They are joined in a fixed order: within a block through shared memory, and between blocks
// by a second kernel. So there are no atomics, and results repeat.
#pragma once

#include "gpu/loops/path.h"
#include "gpu/loops/reducers.h"
#include "gpu/loops/tiling.h"

namespace sparsel::gpu {

/// The first of this thread's `Size` columns.
template <int Size>
SPARSEL_DEVICE int64_t first_column(const Tiling& tiling, int64_t tile) {
  return ((tile << tiling.lane_bits) + (threadIdx.x & ((1 << tiling.lane_bits) - 1))) * Size;
}

template <class Reducer, int Size>
struct Slice;

enum Piece : uint8_t { kHead, kTail };

template <class Reducer>
struct Gather {
  using T = typename Reducer::T;

  SPARSEL_DEVICE int64_t output_at(int64_t batch, int64_t row, int64_t column) const {
    return (batch * pointers.rows + row) * width + column;
  }

  template <int Size>
  SPARSEL_DEVICE Slice<Reducer, Size>& piece(int64_t batch, int64_t block, Piece which,
                                             int64_t column) const {
    const int64_t at = ((batch * tiling.blocks + block) * 2 + which) * width + column;
    return *reinterpret_cast<Slice<Reducer, Size>*>(pieces + at);
  }

  Pointers pointers;
  const PathWord* path;
  Indices ids;
  const T* weights;
  const float* wide_weights;  // In place of those of a half type, and never with an order.
  Indices weight_order;
  Check id_check;
  Check order_check;

  const T* table;
  int64_t table_rows;
  int64_t width;
  bool variant;

  T* out;
  int64_t* arg;
  Reducer* pieces;
  Tiling tiling;
};

/// Size neighbouring elements of an output row.
template <class Reducer, int Size>
struct alignas(sizeof(Reducer) * Size % kVectorBytes == 0 ? kVectorBytes : alignof(Reducer)) Slice {
  using T = typename Reducer::T;

  static SPARSEL_DEVICE Slice empty() {
    Slice slice;
    SPARSEL_UNROLL
    for (int i = 0; i < Size; ++i) slice.parts[i] = Reducer::empty();
    return slice;
  }

  SPARSEL_DEVICE void append(const Slice& later) {
    SPARSEL_UNROLL
    for (int i = 0; i < Size; ++i) parts[i].append(later.parts[i]);
  }

  /// Writes a whole row's result at element `at` of the output. Calls length() only if needed.
  template <class Length>
  SPARSEL_DEVICE void store(const Gather<Reducer>& gather, int64_t at, const Length& length) {
    if (Reducer::needs_length(gather.variant)) {
      const int64_t entries = length();
      SPARSEL_UNROLL
      for (int i = 0; i < Size; ++i) parts[i].finish(entries, gather.variant);
    }
    Pack<T, Size> pack;
    SPARSEL_UNROLL
    for (int i = 0; i < Size; ++i) {
      pack.elements[i] = parts[i].result();
      if constexpr (Reducer::kTracksArg) {
        gather.arg[at + i] = parts[i].entry < 0 ? gather.pointers.entries : parts[i].entry;
      }
    }
    device::store_streaming(reinterpret_cast<Pack<T, Size>*>(gather.out + at), pack);
  }

  Reducer parts[Size];
};

/// What a group does at one step: read row `id`, or one of the two things below.
template <class Id, class Scalar>
struct alignas(2 * (sizeof(Id) > sizeof(Scalar) ? sizeof(Id) : sizeof(Scalar))) Step {
  static constexpr Id kEndRow = -1;
  static constexpr Id kSkip = -2;

  Id id;
  Scalar weight;
};

/// Each lane holds `Size` columns. Vector kernels count the table's rows, and a row's bytes, in 32
/// bits.
template <class Reducer, int Size>
struct GatherBlock {
  using T = typename Reducer::T;
  using Id = std::conditional_t<Size == 1, int64_t, int32_t>;
  using Offset = std::make_unsigned_t<Id>;
  using MyStep = Step<Id, typename Reducer::Scalar>;
  using MySlice = Slice<Reducer, Size>;

  /// The rows that a lane loads before it uses the first.
  static constexpr int kDepth = 4;

  /// Keeps the groups of a warp in different banks.
  static constexpr int kPadding = kVectorBytes / sizeof(MyStep);

  static size_t shared_bytes(const Tiling& tiling) {
    const size_t groups = size_t{1} << (tiling.block_bits - tiling.share_bits);
    return groups * (((1 << tiling.share_bits) + kPadding) * sizeof(MyStep) +
                     (2 * sizeof(MySlice) << tiling.lane_bits) + sizeof(bool));
  }

  SPARSEL_DEVICE GatherBlock(const Gather<Reducer>& arguments, int64_t tile, int64_t batch_index)
      : gather(arguments),
        tiling(arguments.tiling),
        lanes(1 << tiling.lane_bits),
        groups(kGatherThreads >> tiling.lane_bits),
        group(threadIdx.x >> tiling.lane_bits),
        batch(batch_index),
        column(first_column<Size>(tiling, tile)),
        first_step(int64_t{blockIdx.x} << tiling.block_bits),
        words(gather.path + first_step / PathWord::kSteps),
        steps(reinterpret_cast<MyStep*>(device::shared_memory())),
        heads(reinterpret_cast<MySlice*>(steps + slot_of(1 << tiling.block_bits))),
        tails(heads + kGatherThreads),
        ends_a_row(reinterpret_cast<bool*>(tails + kGatherThreads)) {}

  SPARSEL_DEVICE void run() {
    const int64_t first_entry = clamp(first_step - words->first_row, 0, gather.pointers.entries);
    const auto entries = static_cast<uint32_t>(
        clamp(gather.pointers.entries - first_entry, 0, 1 << tiling.block_bits));
    const bool all_valid = gather.ids.wide || gather.ids.data == nullptr
                               ? stage<int64_t>(first_entry, entries)
                               : stage<int32_t>(first_entry, entries);
    if (!all_valid) report_faults();
    device::sync_block();

    const int first_of_group = group << tiling.share_bits;
    const int64_t first_row = word_of(first_of_group).place(first_of_group % PathWord::kSteps).row;
    MySlice tail = MySlice::empty();
    const bool active = column < gather.width;
    const bool has_head = active && walk(first_of_group, first_row, tail);
    tails[threadIdx.x] = tail;
    if ((threadIdx.x & (lanes - 1)) == 0) ends_a_row[group] = has_head;
    device::sync_block();

    if (has_head) {
      MySlice head = heads[threadIdx.x];
      if (prepend_tails(head)) {
        head.store(gather, gather.output_at(batch, first_row, column),
                   [&] { return gather.pointers.length(first_row); });
      } else {
        gather.template piece<Size>(batch, blockIdx.x, kHead, column) = head;
      }
    }
    if (active && group == groups - 1) {
      if (!has_head) prepend_tails(tail);
      gather.template piece<Size>(batch, blockIdx.x, kTail, column) = tail;
    }
  }

  SPARSEL_DEVICE int slot_of(int step) const {
    return step + (step >> tiling.share_bits) * kPadding;
  }

  SPARSEL_DEVICE PathWord word_of(int step) const {
    return words[static_cast<uint32_t>(step) / PathWord::kSteps];
  }

  /// Fills `steps` from at most `entries` entries, and returns whether all their ids were valid.
  /// Loads go out in batches, and have no branches: a step without an entry reads the first.
  template <class Index>
  SPARSEL_DEVICE bool stage(int64_t first_entry, uint32_t entries) {
    constexpr int kBatch = 4;
    const uint32_t count = 1U << tiling.block_bits;
    const auto block_row = static_cast<uint32_t>(words->first_row);
    const bool has_ids = entries > 0 && gather.ids.data != nullptr;
    const bool has_order = entries > 0 && gather.weight_order.data != nullptr;
    const bool has_weights = entries > 0 && gather.weights != nullptr;
    Id faults = 0;  // Negative after any.
    for (uint32_t first = threadIdx.x; first < count; first += kBatch * kGatherThreads) {
      uint32_t step[kBatch];
      uint32_t entry[kBatch];
      int action[kBatch];  // 0 to read a row.
      int64_t source[kBatch];
      Index id[kBatch]{};
      T weight[kBatch];
      SPARSEL_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        step[i] = (first + i * kGatherThreads) & (count - 1);  // In a small block, some come twice.
        const Place place = word_of(step[i]).place(threadIdx.x % PathWord::kSteps);
        const uint32_t wanted = step[i] + block_row - static_cast<uint32_t>(place.row);
        action[i] = place.ends_row ? MyStep::kEndRow : (wanted < entries ? 0 : MyStep::kSkip);
        entry[i] = wanted < entries ? wanted : 0;
        weight[i] = narrow<T>(1);
      }
      if (has_ids) {
        const Index* ids = device::pinned(static_cast<const Index*>(gather.ids.data) + first_entry);
        SPARSEL_UNROLL
        for (int i = 0; i < kBatch; ++i) id[i] = device::load_streaming(ids + entry[i]);
      } else {
        SPARSEL_UNROLL
        for (int i = 0; i < kBatch; ++i) id[i] = static_cast<Index>(first_entry + entry[i]);
      }
      if (has_order) {
        SPARSEL_UNROLL
        for (int i = 0; i < kBatch; ++i) source[i] = gather.weight_order[first_entry + entry[i]];
        SPARSEL_UNROLL
        for (int i = 0; i < kBatch; ++i) {
          if (!is_valid_id(source[i], gather.pointers.entries)) {
            id[i] = -1;
          } else if (has_weights) {
            weight[i] = gather.weights[source[i]];
          }
        }
      } else if (has_weights) {
        const T* weights = gather.weights + first_entry;
        SPARSEL_UNROLL
        for (int i = 0; i < kBatch; ++i) weight[i] = weights[entry[i]];
      }
      SPARSEL_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const Id row = is_valid_id(id[i], gather.table_rows) ? id[i] : MyStep::kSkip;
        faults |= row;
        auto factor = widen(weight[i]);
        if constexpr (kIsHalf<T>) {
          if (gather.wide_weights != nullptr && entries > 0) {
            factor = gather.wide_weights[first_entry + entry[i]];
          }
        }
        steps[slot_of(step[i])] = {action[i] < 0 ? action[i] : row, factor};
      }
    }
    return faults >= 0;
  }

  /// Each thread looks at the entries that it has staged.
  SPARSEL_DEVICE void report_faults() const {
    for (int step = threadIdx.x; step < 1 << tiling.block_bits; step += kGatherThreads) {
      const int64_t entry = first_step + step - word_of(step).place(step % PathWord::kSteps).row;
      if (!is_valid_id(entry, gather.pointers.entries)) continue;
      if (gather.ids.data != nullptr) {
        accept_id(gather.id_check, entry, gather.ids[entry], gather.table_rows);
      }
      if (gather.weight_order.data != nullptr) {
        accept_id(gather.order_check, entry, gather.weight_order[entry], gather.pointers.entries);
      }
    }
  }

  /// Stores the rows that lie within this group's share. Returns whether any row ended in it.
  SPARSEL_DEVICE bool walk(int first, int64_t first_row, MySlice& current) const {
    using Row = Pack<T, Size>;
    struct alignas(kVectorBytes) Steps {
      MyStep at[kDepth];
    };
    const int count = 1 << tiling.share_bits;
    const auto* table = device::pinned(reinterpret_cast<const char*>(
        gather.table + batch * gather.table_rows * gather.width + column));
    const auto row_bytes = static_cast<Offset>(gather.width * sizeof(T));
    const int first_slot = device::pinned(slot_of(first));
    int64_t out_at = device::pinned(gather.output_at(batch, first_row, column));
    // Bad pointers can make a path that ends more rows than there are.
    const int rows_left = device::pinned<int>(clamp(gather.pointers.rows - first_row, 0, count));
    const int64_t first_entry = first_step + first - first_row;
    int rows_done = 0;
    int row_start = 0;

    SPARSEL_NO_UNROLL
    for (int done = 0; done < count; done += kDepth) {
      const Steps next = *reinterpret_cast<const Steps*>(steps + first_slot + done);
      Row rows[kDepth];
      SPARSEL_UNROLL
      for (int i = 0; i < kDepth; ++i) {
        const char* row = device::advance<Offset>(table, next.at[i].id, row_bytes);
        if (next.at[i].id >= 0) rows[i] = device::load_constant(reinterpret_cast<const Row*>(row));
      }
      SPARSEL_UNROLL
      for (int i = 0; i < kDepth; ++i) {
        if (next.at[i].id >= 0) {
          SPARSEL_UNROLL
          for (int part = 0; part < Size; ++part) {
            current.parts[part].include(rows[i].elements[part], next.at[i].weight,
                                        first_entry + (done + i - rows_done), gather.variant);
          }
        }
        if (next.at[i].id != MyStep::kEndRow) continue;
        if (rows_done == 0) {
          heads[threadIdx.x] = current;
        } else if (rows_done < rows_left) {
          current.store(gather, out_at, [&] { return done + i - row_start; });
        }
        current = MySlice::empty();
        row_start = done + i + 1;
        out_at += gather.width;
        ++rows_done;
      }
    }
    return rows_done > 0 && rows_left > 0;
  }

  /// Puts the earlier groups' parts of the same row before `slice`. Returns whether the row started
  /// after another one's end in this block.
  SPARSEL_DEVICE bool prepend_tails(MySlice& slice) const {
    for (int other = group - 1; other >= 0; --other) {
      MySlice joined = tails[threadIdx.x - (group - other) * lanes];
      joined.append(slice);
      slice = joined;
      if (ends_a_row[other]) return true;
    }
    return false;
  }

  const Gather<Reducer>& gather;
  const Tiling& tiling;
  int lanes;
  int groups;
  int group;
  int64_t batch;
  int64_t column;
  int64_t first_step;
  const PathWord* words;
  MyStep* steps;
  MySlice* heads;
  MySlice* tails;
  bool* ends_a_row;
};

/// Tiles vary slowest, so that the blocks which run together share one tile's part of the table.
template <class Reducer, int Size>
SPARSEL_KERNEL(kGatherThreads, sizeof(Slice<Reducer, Size>) <= kVectorBytes ? 8 : 4)
void gather_reduce(Gather<Reducer> gather, int64_t first_tile, int64_t first_batch) {
  device::follow_previous_kernel();
  GatherBlock<Reducer, Size>(gather, first_tile + blockIdx.y, first_batch + blockIdx.z).run();
}

/// Finishes the first row that ends in each block of gather_reduce. Each group takes one.
template <class Reducer, int Size>
SPARSEL_KERNEL(kBlockThreads)
void join_blocks(Gather<Reducer> gather, int64_t first_tile, int64_t first_batch) {
  using MySlice = Slice<Reducer, Size>;
  device::follow_previous_kernel();
  const Tiling& tiling = gather.tiling;
  const int64_t block = thread_index() >> tiling.lane_bits;
  const int64_t column = first_column<Size>(tiling, first_tile + blockIdx.y);
  const int64_t batch = first_batch + blockIdx.z;
  if (block >= tiling.blocks || column >= gather.width) return;

  const auto first_row_of = [&](int64_t which) {
    return gather.path[(which << tiling.block_bits) / PathWord::kSteps].first_row;
  };
  const int64_t row = first_row_of(block);
  if (first_row_of(block + 1) <= row) return;
  const int64_t length = gather.pointers.length(row);
  int64_t other = (gather.pointers[row] + row) >> tiling.block_bits;

  const MySlice head = gather.template piece<Size>(batch, block, kHead, column);
  MySlice total = MySlice::empty();
  constexpr int kBatch = sizeof(MySlice) <= kVectorBytes ? 8 : 2;
  for (; other + kBatch <= block; other += kBatch) {
    MySlice tails[kBatch];
    SPARSEL_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      tails[i] = gather.template piece<Size>(batch, other + i, kTail, column);
    }
    SPARSEL_UNROLL
    for (int i = 0; i < kBatch; ++i) total.append(tails[i]);
  }
  SPARSEL_NO_UNROLL
  for (; other < block; ++other) {
    total.append(gather.template piece<Size>(batch, other, kTail, column));
  }
  total.append(head);
  total.store(gather, gather.output_at(batch, row, column), [&] { return length; });
}

}  // namespace sparsel::gpu
