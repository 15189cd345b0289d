// What consumes messages: a reduction over each row of a batch, or a sum over each head. The build
// compiles this file once per instruction set.
#include "cpu/simd/message_values.h"

namespace sparsel::cpu::SPARSEL_ISA {
namespace {

/// Reduces the rows of a batch, whose entries come in runs that may end anywhere.
template <class Tile, bool IsSum>
class RowReducer {
 public:
  using T = typename Tile::T;
  using V = typename Tile::V;

  RowReducer(const Tile& tile, const RowBatch& batch, int64_t width, Reduce reduce)
      : tile_(tile), batch_(batch), width_(width), mirror_(reduce == Reduce::kMin ? -1 : 1) {
    for (V& vector : unfinished_) vector = empty();
  }

  template <class Reader>
  __attribute__((noinline)) void operator()(int first, int count, const Reader reader) {
    const Tile tile = tile_;
    const T mirror = mirror_;
    V totals[Tile::kCount];
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) totals[i] = unfinished_[i];
    for (int entry = 0; row_ < batch_.rows; ++row_) {
      const int end = batch_.bounds[row_ + 1] - first;
      for (const int stop = end < count ? end : count; entry < stop; ++entry) {
        reader.read(entry, [&](int i, V vector) SPARSEL_INLINE_LAMBDA {
          totals[i] =
              IsSum ? totals[i] + vector : dense::formulas::maximum<V>(totals[i], vector * mirror);
        });
      }
      if (end > count) break;
      T* out = static_cast<T*>(batch_.out) + row_ * width_ + tile.column;
      const bool is_empty = batch_.bounds[row_] == batch_.bounds[row_ + 1];
      SPARSEL_UNROLL
      for (int i = 0; i < Tile::kCount; ++i) {
        store_raw(out + tile.offset(i), IsSum ? totals[i] : is_empty ? V{} : totals[i] * mirror);
        totals[i] = empty();
      }
    }
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) unfinished_[i] = totals[i];
  }

 private:
  SPARSEL_INLINE static V empty() {
    return broadcast<Tile::kLanes, T>(IsSum ? 0 : -__builtin_inf());
  }

  V unfinished_[Tile::kCount];
  Tile tile_;
  RowBatch batch_;
  int64_t width_;
  T mirror_;
  int row_ = 0;
};

/// The sums of neighbouring lanes: those of `a`, then those of `b`.
template <class V, int... Lane>
SPARSEL_INLINE V add_pairs(V a, V b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (2 * Lane)...) +
         __builtin_shufflevector(a, b, (2 * Lane + 1)...);
}

/// The sum of each of four vectors, in fewer shuffles than they would take one by one.
template <class T, int Lanes>
SPARSEL_INLINE Vector<T, 4> sum_each(const Vector<T, Lanes> (&vectors)[4]) {
  if constexpr (Lanes < 4) {
    return Vector<T, 4>{sum_lanes<T, Lanes>(vectors[0]), sum_lanes<T, Lanes>(vectors[1]),
                        sum_lanes<T, Lanes>(vectors[2]), sum_lanes<T, Lanes>(vectors[3])};
  } else {
    constexpr auto kAll = std::make_integer_sequence<int, Lanes>();
    auto sums = add_pairs(add_pairs(vectors[0], vectors[1], kAll),
                          add_pairs(vectors[2], vectors[3], kAll), kAll);
    SPARSEL_UNROLL
    for (int each = Lanes / 4; each > 1; each /= 2) sums = add_pairs(sums, sums, kAll);
    return __builtin_shufflevector(sums, sums, 0, 1, 2, 3);
  }
}

/// Adds each vector's lanes to the element of its head.
template <class Tile, class Reader, class T = typename Tile::T>
__attribute__((noinline)) void add_to_heads(const Tile tile, const Reader reader, int entries,
                                            int64_t span, T* out, int64_t stride) {
  constexpr int kLast = Tile::kCount - 1;
  const auto is_new = lane_numbers<T, Tile::kLanes>() >= static_cast<T>(tile.repeated);
  int64_t heads[Tile::kCount];
  for (int i = 0; i <= kLast; ++i) heads[i] = (tile.column + tile.offset(i)) / span;
  for (int entry = 0; entry < entries; ++entry, out += stride) {
    typename Tile::V vectors[Tile::kCount];
    reader.read(entry, [&](int i, auto vector) SPARSEL_INLINE_LAMBDA { vectors[i] = vector; });
    if (tile.repeated > 0) vectors[kLast] = is_new ? vectors[kLast] : typename Tile::V{};
    if (heads[0] == heads[kLast]) {
      SPARSEL_UNROLL
      for (int i = 1; i <= kLast; ++i) vectors[0] += vectors[i];
      out[heads[0]] += sum_lanes<T, Tile::kLanes>(vectors[0]);
      continue;
    }
    if constexpr (Tile::kCount == 4) {
      if (heads[kLast] == heads[0] + kLast) {
        const auto before = load_raw<Vector<T, 4>>(out + heads[0]);
        store_raw(out + heads[0], before + sum_each<T, Tile::kLanes>(vectors));
        continue;
      }
    }
    SPARSEL_UNROLL
    for (int i = 0; i <= kLast; ++i) out[heads[i]] += sum_lanes<T, Tile::kLanes>(vectors[i]);
  }
}

/// Covers `width` columns, in heads of `span`, with tiles of the widest vectors that fit a head.
template <class T, int Lanes = kFullLanes<T>, class Visit>
void for_each_tile(int64_t width, int64_t span, const Visit& visit) {
  // Doubles are for checks rather than speed, and narrower vectors of them only add build time.
  constexpr int kFewer = std::is_same_v<T, float> ? kFewerLanes<T, Lanes> : 1;
  if constexpr (Lanes > 1) {
    if (span < Lanes) return for_each_tile<T, kFewer>(width, span, visit);
  }
  const int64_t stripe = span % Lanes == 0 ? width : span;
  for (int64_t end = stripe; end <= width; end += stripe) {
    int64_t column = end - stripe;
    while (column < end) {
      const auto take = [&]<int Count>() {
        const int64_t planned = column + int64_t{Count - 1} * Lanes;
        const int64_t last = planned < end - Lanes ? planned : end - Lanes;
        const int64_t first = Count == 1 ? last : column;
        visit(MessageTile<T, Lanes, Count>{first, last - first, static_cast<int>(planned - last)});
        column = planned + Lanes;
      };
      if (end - column > int64_t{3} * Lanes) {
        take.template operator()<4>();
      } else if (end - column > Lanes) {
        take.template operator()<2>();
      } else {
        take.template operator()<1>();
      }
    }
  }
}

/// The most neighbouring columns in which no table with fewer columns, and no head, changes.
int64_t common_span(const MessagePlan& plan, int64_t span) {
  for (int at = 0; at < plan.table_count; ++at) {
    for (int64_t other = plan.tables[at].span > 1 ? plan.tables[at].span : 0; other > 0;) {
      const int64_t rest = span % other;
      span = other;
      other = rest;
    }
  }
  return span;
}

template <class T>
void reduce_messages(const MessageBatch& batch, const RowBatch& rows, Reduce reduce) {
  const int64_t width = batch.plan->width;
  if (batch.entries == 0) return void(__builtin_memset(rows.out, 0, rows.rows * width * sizeof(T)));
  for_each_tile<T>(width, common_span(*batch.plan, width), [&]<class Tile>(const Tile& tile) {
    const auto run = [&]<bool IsSum>() {
      RowReducer<Tile, IsSum> reducer(tile, rows, width, reduce);
      MessageValues<Tile>(batch, tile)
          .template for_each_run<IsSum>(
              [&](int first, int count, const auto& reader) { reducer(first, count, reader); });
    };
    reduce == Reduce::kSum ? run.template operator()<true>() : run.template operator()<false>();
  });
}

template <class T>
void write_messages(const MessageBatch& batch, int64_t heads, void* out) {
  const int64_t width = batch.plan->width;
  const int64_t span = width / heads;
  if (span > 1) __builtin_memset(out, 0, batch.entries * heads * sizeof(T));
  const int64_t common = common_span(*batch.plan, span > 1 ? span : width);
  for_each_tile<T>(width, common, [&]<class Tile>(const Tile& tile) {
    MessageValues<Tile>(batch, tile)
        .template for_each_run<true>([&](int first, int count, const auto& reader) {
          T* rows = static_cast<T*>(out) + first * heads;
          if (span > 1) return add_to_heads(tile, reader, count, span, rows, heads);
          if constexpr (Tile::kIsNarrow) {
            if (heads == Tile::kElements && reader.place.rows == kNumbers.ascending) {
              return void(__builtin_memcpy(rows, reader.place.data, count * heads * sizeof(T)));
            }
          }
          write_tiles(tile, reader, count, rows + tile.column, heads);
        });
  });
}

template <class T>
constexpr MessageKernels kKernelsOf{reduce_messages<T>, write_messages<T>};

}  // namespace

const MessageKernels& message_kernels(DType dtype) {
  return dtype == DType::kFloat64 ? kKernelsOf<double> : kKernelsOf<float>;
}

}  // namespace sparsel::cpu::SPARSEL_ISA
