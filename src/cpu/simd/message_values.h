// Evaluates messages step by step, for one tile of columns and a few entries at a time.
//
// A step is a plain loop, so its choice is paid once for many entries. The last product is left to
// whoever consumes the messages, and the common ones then touch no scratch memory at all.
#pragma once

#include "cpu/graph/message_kernels.h"
#include "cpu/simd/float_math.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// `Count` vectors side by side from `column` on. The last starts at `last`, and may overlap the
/// one before. No vector crosses the end of a head.
template <class Element, int LaneCount, int VectorCount>
struct MessageTile {
  using T = Element;
  using V = Vector<T, LaneCount>;
  static constexpr int kLanes = LaneCount;
  static constexpr int kCount = VectorCount;
  static constexpr int kElements = kLanes * kCount;
  /// Such a tile is only gathered entry by entry. Its arithmetic fills whole vectors with several.
  static constexpr bool kIsNarrow = kCount == 1 && kLanes < kFullLanes<T>;

  SPARSEL_INLINE int64_t offset(int vector) const {
    return vector == kCount - 1 && kCount > 1 ? last : int64_t{vector} * kLanes;
  }

  int64_t column;
  int64_t last;
  /// How many of the last vector's lanes an earlier vector has covered.
  int repeated;
};

struct Numbers {
  constexpr Numbers() {
    for (int at = 0; at < kBlock + kMessageLookahead; ++at) ascending[at] = at;
  }

  int32_t ascending[kBlock + kMessageLookahead]{};
};

inline constexpr Numbers kNumbers;

/// Where a value's tile lies for each entry.
template <class T>
struct Place {
  const T* data;
  const int32_t* rows;
  int64_t stride;
  bool is_gathered;
};

/// A value with an element for each column. Each reader gives an entry's vectors to take(i,
/// vector).
template <class Tile>
struct Whole {
  template <class Take>
  SPARSEL_INLINE void read(int entry, const Take& take) const {
    constexpr int kBytes = Tile::kElements * sizeof(typename Tile::T);
    if (place.is_gathered) {
      constexpr int kAhead = kBytes > kCacheLine ? 16 : kMessageLookahead;
      const auto* ahead = place.data + place.rows[entry + kAhead] * place.stride;
      prefetch<kBytes>(reinterpret_cast<uintptr_t>(ahead));
    }
    const auto* row = place.data + place.rows[entry] * place.stride;
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) take(i, load<Tile::kLanes>(row + tile.offset(i)));
  }

  Tile tile;
  Place<typename Tile::T> place;
};

/// A value with an element for each head.
template <class Tile>
struct Spread {
  template <class Take>
  SPARSEL_INLINE void read(int entry, const Take& take) const {
    if (place.is_gathered) {
      const auto* ahead = place.data + place.rows[entry + kMessageLookahead] * place.stride;
      prefetch<1>(reinterpret_cast<uintptr_t>(ahead));
    }
    const auto* row = place.data + place.rows[entry] * place.stride;
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) {
      take(i, broadcast<Tile::kLanes>(row[i == 0 ? 0 : heads[i]]));
    }
  }

  Place<typename Tile::T> place;
  int64_t heads[Tile::kCount];  // Counted from that of the first vector.
};

template <class Tile, class Right>
struct Times {
  template <class Take>
  SPARSEL_INLINE void read(int entry, const Take& take) const {
    typename Tile::V lefts[Tile::kCount];
    left.read(entry, [&](int i, auto vector) SPARSEL_INLINE_LAMBDA { lefts[i] = vector; });
    right.read(entry,
               [&](int i, auto vector) SPARSEL_INLINE_LAMBDA { take(i, lefts[i] * vector); });
  }

  Whole<Tile> left;
  Right right;
};

/// A sum or, with a sign of -1, a difference.
template <class Tile>
struct Plus {
  template <class Take>
  SPARSEL_INLINE void read(int entry, const Take& take) const {
    typename Tile::V lefts[Tile::kCount];
    left.read(entry, [&](int i, auto vector) SPARSEL_INLINE_LAMBDA { lefts[i] = vector; });
    right.read(entry, [&](int i, auto vector)
                          SPARSEL_INLINE_LAMBDA { take(i, lefts[i] + sign * vector); });
  }

  Whole<Tile> left;
  Whole<Tile> right;
  typename Tile::T sign;
};

/// Readers are taken by value, so that stores cannot be thought to change them.
template <class Tile, class Reader>
__attribute__((noinline)) void write_tiles(const Tile tile, const Reader reader, int entries,
                                           typename Tile::T* out, int64_t stride) {
  for (int entry = 0; entry < entries; ++entry, out += stride) {
    reader.read(entry, [&](int i, auto vector)
                           SPARSEL_INLINE_LAMBDA { store_raw(out + tile.offset(i), vector); });
  }
}

/// Of a table whose rows are one narrow tile.
template <class V>
__attribute__((noinline)) void gather_narrow(const void* table, bool is_large, const int32_t* rows,
                                             int entries, void* out) {
  const auto row = [=](int entry) {
    return static_cast<const char*>(table) + rows[entry] * sizeof(V);
  };
  for (int entry = 0; is_large && entry < entries; ++entry) {
    __builtin_prefetch(row(entry + kMessageLookahead));
    store_raw(static_cast<V*>(out) + entry, load_raw<V>(row(entry)));
  }
  if (is_large) return;
  _Pragma("GCC unroll 4") for (int entry = 0; entry < entries; ++entry) {
    store_raw(static_cast<V*>(out) + entry, load_raw<V>(row(entry)));
  }
}

/// A step between values in scratch memory, on whole vectors however narrow the messages are.
template <class T>
__attribute__((noinline, flatten)) void run_flat(const Step& step, const T* a, const T* b,
                                                 int64_t elements, T* out) {
  using Math = std::conditional_t<std::is_same_v<T, float>, FloatMath, dense::ScalarMath<double>>;
  using V = typename Math::Value;
  constexpr int64_t kLanes = std::is_same_v<T, float> ? kFloatLanes : 1;
  visit_formula<Math>(step, [=](const auto function) {
    for (int64_t at = 0; at < elements; at += kLanes) {
      store_raw(out + at, function(load_raw<V>(a + at), load_raw<V>(b + at)));
    }
  });
}

template <class Tile>
class MessageValues {
 public:
  using T = typename Tile::T;

  static constexpr int kMostEntries = kStepBytes / sizeof(T) / Tile::kElements;
  static constexpr int kEntries = kMostEntries < 256 ? kMostEntries : 256;

  SPARSEL_INLINE MessageValues(const MessageBatch& batch, const Tile& tile)
      : batch_(batch), plan_(*batch.plan), tile_(tile) {}

  /// Calls consume(first, count, reader) for each run of entries, in order. With `Fuses`, the
  /// reader may be of a product, which a sum then need not round.
  template <bool Fuses, class Consume>
  SPARSEL_INLINE void for_each_run(const Consume& consume) {
    const int result = plan_.table_count + plan_.step_count - 1;
    const Step* last = plan_.step_count > 0 ? &plan_.steps[plan_.step_count - 1] : nullptr;
    constexpr bool kFuses = Fuses && !Tile::kIsNarrow;
    const bool fuses = kFuses && last != nullptr && last->operation == Operation::kMultiply;
    const int steps = plan_.step_count - (fuses ? 1 : 0);
    const bool is_direct =
        steps == 0 && (fuses ? !is_spread(last->a) || !is_spread(last->b) : !is_spread(result));
    for (first_ = 0; first_ < batch_.entries; first_ += count_) {
      const int left = batch_.entries - first_;
      count_ = is_direct || left < kEntries ? left : kEntries;
      copied_ = 0;
      for (int step = 0; step < steps; ++step) run(step);
      const auto give = [&](const auto& reader) { consume(first_, count_, reader); };
      if constexpr (kFuses) {
        if (fuses) visit_product(*last, give);
      }
      if (!fuses) give(whole(result));
    }
  }

 private:
  bool is_table(int64_t value) const { return value < plan_.table_count; }
  bool is_spread(int64_t value) const { return is_table(value) && plan_.tables[value].span > 1; }
  bool is_in_scratch(int64_t value) const {
    return !is_table(value) || (copied_ >> value & 1) != 0;
  }
  T* scratch(int64_t value) const {
    return reinterpret_cast<T*>(batch_.scratch + value * kStepBytes);
  }

  Place<T> place(int64_t value, int64_t column) const {
    const MessagePlan::Table& table = plan_.tables[value];
    const T* data = static_cast<const T*>(table.data) + column;
    if (table.read != Messages::kOwnRow) {
      return {data, batch_.rows[value] + first_, table.width, table.read >= 0};
    }
    return {data + (batch_.first_entry + first_) * table.width, kNumbers.ascending, table.width,
            false};
  }

  Spread<Tile> spread(int64_t value) const {
    const int64_t span = plan_.tables[value].span;
    Spread<Tile> reader{place(value, tile_.column / span), {}};
    for (int i = 1; i < Tile::kCount; ++i) {
      reader.heads[i] = (tile_.column + tile_.offset(i)) / span - tile_.column / span;
    }
    return reader;
  }

  Whole<Tile> whole(int64_t value) {
    if (!is_in_scratch(value) && !is_spread(value)) return {tile_, place(value, tile_.column)};
    return {tile_, {in_scratch(value), kNumbers.ascending, Tile::kElements, false}};
  }

  /// The tiles of this run, back to back. A table may hold them so already.
  __attribute__((noinline)) const T* in_scratch(int64_t value) {
    if (is_in_scratch(value)) return scratch(value);
    const MessagePlan::Table& table = plan_.tables[value];
    const bool is_one_tile =
        table.width == Tile::kElements && table.span == 1 && tile_.repeated == 0;
    if (is_one_tile && table.read == Messages::kOwnRow && count_ * table.width % kFloatLanes == 0) {
      return place(value, 0).data;
    }
    if (is_spread(value)) {
      write(spread(value), value);
    } else if (Tile::kIsNarrow && is_one_tile && table.read != Messages::kOwnRow) {
      constexpr int64_t kCachedElements = 1 << 17;
      const bool is_large = table.read >= 0 && table.rows * table.width > kCachedElements;
      gather_narrow<typename Tile::V>(table.data, is_large, place(value, 0).rows, count_,
                                      scratch(value));
    } else {
      write(Whole<Tile>{tile_, place(value, tile_.column)}, value);
    }
    copied_ |= 1U << value;
    return scratch(value);
  }

  template <class Reader>
  void write(const Reader& reader, int64_t value) const {
    write_tiles(tile_, reader, count_, scratch(value), Tile::kElements);
  }

  template <class Use>
  SPARSEL_INLINE void visit_product(const Step& step, const Use& use) {
    const int64_t right = is_spread(step.a) ? step.a : step.b;
    const Whole<Tile> left = whole(is_spread(step.a) ? step.b : step.a);
    if (is_spread(right)) return use(Times<Tile, Spread<Tile>>{left, spread(right)});
    use(Times<Tile, Whole<Tile>>{left, whole(right)});
  }

  __attribute__((noinline)) void run(int at) {
    const Step& step = plan_.steps[at];
    const int result = plan_.table_count + at;
    if constexpr (!Tile::kIsNarrow) {
      const bool reads_table = !is_in_scratch(step.a) || !is_in_scratch(step.b);
      if (reads_table && step.operation == Operation::kMultiply) {
        return visit_product(step, [&](const auto& reader) { write(reader, result); });
      }
      if (reads_table && step.operation < Operation::kMultiply) {
        const T sign = step.operation == Operation::kAdd ? 1 : -1;
        return write(Plus<Tile>{whole(step.a), whole(step.b), sign}, result);
      }
    }
    run_flat(step, in_scratch(step.a), in_scratch(step.b), int64_t{count_} * Tile::kElements,
             scratch(result));
  }

  const MessageBatch& batch_;
  const MessagePlan& plan_;
  Tile tile_;
  int first_ = 0;
  int count_ = 0;
  uint32_t copied_ = 0;  // A bit for each table whose rows of this run are in scratch memory.
};

}  // namespace sparsel::cpu::SPARSEL_ISA
