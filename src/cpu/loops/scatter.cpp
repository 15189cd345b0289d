// The entries are cut into parts, by the sizes alone. Each part adds into a result of its own, and
// these are then added up in order.
#include "cpu/loops/scatter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <vector>

#include "cpu/dense/layer_kernels.h"
#include "cpu/parallel.h"
#include "cpu/simd_kernels.h"
#include "ops/random.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kMaxParts = 64;

/// A part has enough entries to pay for a thread, and for clearing and adding its own result.
int64_t part_count(int64_t entries, int64_t rows) {
  const int64_t most = entries / std::max(2 * kGrain, 4 * rows);
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(most, 1, kMaxParts)));
}

/// Removes the entries with that key, and returns how many are left.
int64_t drop(int64_t dropped, int64_t entries, int32_t* keys, int32_t* ids) {
  if (std::count(keys, keys + entries, static_cast<int32_t>(dropped)) == 0) return entries;
  int64_t kept = 0;
  for (int64_t at = 0; at < entries; ++at) {
    const int32_t key = keys[at];
    keys[kept] = key;
    ids[kept] = ids[at];
    kept += key != dropped ? 1 : 0;
  }
  return kept;
}

/// A long sum in one accumulator would lose its low bits. So after each block, the sums of a few
/// keys that are drawn from it are set aside. A row is then emptied about twice in every kBlock of
/// its entries, however they are spread.
template <class T>
class SumsAside {
 public:
  SumsAside(T* sums, int64_t width, int64_t entries) : sums_(sums), width_(width) {
    rows_.reserve(kDraws * (entries / kBlock));
    taken_.reserve(rows_.capacity() * width);
  }

  void take_some(int64_t block, const int32_t* keys, int64_t entries) {
    for (int draw = 0; draw < kDraws && entries > 0; ++draw) {
      T* row = sums_ + keys[Random(block).below(draw, entries)] * width_;
      rows_.push_back(row);
      taken_.insert(taken_.end(), row, row + width_);
      std::fill_n(row, width_, T{0});
    }
  }

  void give_back() const {
    const T* taken = taken_.data();
    for (T* row : rows_) {
      std::transform(row, row + width_, taken, row, std::plus());
      taken += width_;
    }
  }

 private:
  static constexpr int kDraws = 2;

  T* sums_;
  int64_t width_;
  std::vector<T*> rows_;
  std::vector<T> taken_;
};

template <class T>
void scatter_part(ScatterBlock block, int64_t begin, int64_t end, const IdColumn& keys,
                  const IdColumn& ids, const std::optional<View>& weights) {
  const auto kernel = kernels().dense(dtype_of<T>()).scatter;
  SumsAside<T> aside(static_cast<T*>(block.out), block.width, end - begin);
  std::array<int32_t, kBlock> key, id;  // NOLINT(*-member-init): filled as far as they are read
  auto* dots = static_cast<T*>(block.dots);
  block.keys = key.data();
  block.ids = id.data();
  for (; begin < end; begin += kBlock) {
    block.entries = std::min<int64_t>(kBlock, end - begin);
    keys.read(begin, begin + block.entries, key.data());
    ids.read(begin, begin + block.entries, id.data());
    if (keys.drops_negative) block.entries = drop(keys.bound, block.entries, key.data(), id.data());
    if (weights) block.weights = weights->data<T>() + begin;
    if (dots != nullptr) block.dots = dots + begin;
    kernel(block);
    if (begin + kBlock < end) aside.take_some(begin, key.data(), block.entries);
  }
  aside.give_back();
}

}  // namespace

Array scatter(Context& context, int64_t entries, const IdColumn& keys, const IdColumn& ids,
              const std::optional<View>& weights, const View& matrix, Dots dots) {
  const int64_t width = matrix.shape()[1];
  const int64_t parts = part_count(entries, keys.bound);
  const int64_t stride = ceil_div(keys.bound * width, 16) * 16;
  Array out = context.allocate(matrix.dtype(), {keys.bound, width});
  const Array others = context.allocate(matrix.dtype(), {parts - 1, stride});

  visit_dtype<float, double>(matrix.dtype(), [&]<class T>(T) {
    const auto sums_of = [&](int64_t part) {
      return part == 0 ? out.mutable_data<T>() : others.mutable_data<T>() + (part - 1) * stride;
    };
    // A lone part may have far more rows than entries, and then this is most of the work.
    parallel_ranges(
        context, parts == 1 ? out.size() : 0, 32 * kGrain,
        [&](int64_t begin, int64_t end) { std::fill(sums_of(0) + begin, sums_of(0) + end, T{0}); });
    parallel_tasks(context, parts, [&](int64_t part, int) {
      if (parts > 1) std::fill_n(sums_of(part), out.size(), T{0});
      scatter_part<T>({.width = width,
                       .table = matrix.data(),
                       .out = sums_of(part),
                       .partner = dots.partner,
                       .dots = dots.dots},
                      entries * part / parts, entries * (part + 1) / parts, keys, ids, weights);
    });
    if (parts == 1) return;
    parallel_ranges(context, out.size(), 32 * kGrain / parts, [&](int64_t begin, int64_t end) {
      for (int64_t part = 1; part < parts; ++part) {
        std::transform(sums_of(0) + begin, sums_of(0) + end, sums_of(part) + begin,
                       sums_of(0) + begin, std::plus());
      }
    });
  });
  return out;
}

}  // namespace sparsel::cpu
