#include "cpu/tables/uses.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "cpu/loops/group_apply.h"
#include "cpu/tables/simd_kernels.h"
#include "ops/errors.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

#pragma pack(push, 4)
template <class Place>
struct WeightedUse {
  Place place;
  float factor;
};
#pragma pack(pop)

/// The blocks that have ids, table by table. A position counts their entries in this order.
struct Order {
  explicit Order(const Layout& layout) {
    const Indices ptr(layout.ptr());
    const auto feature_of = [&](const BagBlock* block) {
      return layout.features()[block->feature];
    };
    for (const BagBlock& block : layout.blocks()) {
      if (ptr[block.end_bag] > ptr[block.first_bag]) blocks.push_back(&block);
    }
    std::stable_sort(blocks.begin(), blocks.end(), [&](const BagBlock* a, const BagBlock* b) {
      return feature_of(a).start < feature_of(b).start;
    });
    int64_t position = 0;
    for (const BagBlock* block : blocks) {
      const Feature feature = feature_of(block);
      if (tables.empty() || layout.features()[tables.back().feature].start != feature.start) {
        tables.push_back({block->feature, 0, 0});
        table_starts.push_back(position);
        key_bits.push_back(bit_width(feature.rows));
      }
      const Feature& first = layout.features()[tables.back().feature];
      require(first.width == feature.width && first.rows == feature.rows, "features ",
              tables.back().feature, " and ", block->feature,
              " share a table, but one gives it shape ", Shape{first.rows, first.width},
              " and the other ", Shape{feature.rows, feature.width});
      block_starts.push_back(position);
      is_odd_table.push_back(tables.size() % 2 == 0);
      position += ptr[block->end_bag] - ptr[block->first_bag];
    }
    block_starts.push_back(position);
    table_starts.push_back(position);
  }

  std::vector<const BagBlock*> blocks;
  std::vector<int64_t> block_starts;
  std::vector<bool> is_odd_table;
  std::vector<TableGroups> tables;
  std::vector<int64_t> table_starts;
  std::vector<int> key_bits;
};

/// A key is id + 1. Its top bit alternates between tables, so that no group spans two.
template <class Key, class Place, bool Weighted>
class Grouping {
 public:
  using R = Record<Key, std::conditional_t<Weighted, WeightedUse<Place>, Place>>;

  Grouping(const Layout& layout, const Bags& bags, const Order& order)
      : layout_(layout), bags_(bags), order_(order) {}

  Uses run(Context& context) const {
    const int64_t size = order_.table_starts.back();
    const SortedRecords<R> sorted(
        context, order_.table_starts, order_.key_bits,
        [&](int64_t begin, int64_t end, R* out) { fill(begin, end, out); });
    const R* records = sorted.data();
    std::optional<Uses> uses;
    sorted.for_each_group([&](int64_t groups) {
      uses = {order_.tables, allocate<Place>(context, groups + 1),
              allocate<int64_t>(context, groups + kUpdateLookahead), allocate<Place>(context, size),
              Weighted ? std::optional(allocate<float>(context, size)) : std::nullopt};
      auto* ptr = uses->ptr.template mutable_data<Place>();
      auto* rows = uses->rows.template mutable_data<int64_t>();
      ptr[groups] = static_cast<Place>(size);
      std::fill_n(rows + groups, kUpdateLookahead, -1);
      return [=](int64_t group, int64_t first) {
        ptr[group] = static_cast<Place>(first);
        rows[group] = static_cast<int64_t>(records[first].key & ~kTopBit) - 1;
      };
    });
    auto* places = uses->places.template mutable_data<Place>();
    parallel_ranges(context, size, 4 * kGrain, [&](int64_t begin, int64_t end) {
      if constexpr (Weighted) {
        auto* factors = uses->factors->template mutable_data<float>();
        for (int64_t at = begin; at < end; ++at) {
          places[at] = records[at].item.place;
          factors[at] = records[at].item.factor;
        }
      } else {
        for (int64_t at = begin; at < end; ++at) places[at] = records[at].item;
      }
    });
    return std::move(*uses);
  }

 private:
  static constexpr Key kTopBit = Key{1} << (8 * sizeof(Key) - 1);
  static constexpr int64_t kStride = 512;

  void fill(int64_t begin, int64_t end, R* out) const {
    const Indices ptr(layout_.ptr());
    for_each_run(
        Indices(order_.block_starts), begin, end, [&](int64_t block, int64_t first, int64_t last) {
          const int64_t shift = ptr[order_.blocks[block]->first_bag] - order_.block_starts[block];
          for (; first < last; first += kStride) {
            fill_from(block, first + shift, std::min(kStride, last - first), out + (first - begin));
          }
        });
  }

  void fill_from(int64_t place_in_order, int64_t first_entry, int64_t count, R* out) const {
    const BagBlock& block = *order_.blocks[place_in_order];
    const auto rows = static_cast<uint64_t>(layout_.features()[block.feature].rows);
    const Key top = order_.is_odd_table[place_in_order] ? kTopBit : 0;
    std::array<int64_t, kStride> places;  // NOLINT(*-member-init): filled as far as it is read
    std::array<float, kStride> factors;   // NOLINT(*-member-init)
    layout_.locate(block, first_entry, first_entry + count, places.data(),
                   Weighted ? factors.data() : nullptr);
    if (Weighted && bags_.weights) {
      const float* weights = bags_.weights->data<float>() + first_entry;
      for (int64_t at = 0; at < count; ++at) factors[at] *= weights[at];
    }
    uint64_t highest = 0;
    visit_index(bags_.ids.dtype(), [&]<class Id>(Id) {
      const Id* ids = bags_.ids.data<Id>() + first_entry;
      for (int64_t at = 0; at < count; ++at) {
        const uint64_t key = static_cast<uint64_t>(ids[at]) + 1;
        highest = std::max(highest, key);
        if constexpr (Weighted) {
          out[at] = {static_cast<Key>(key | top), {static_cast<Place>(places[at]), factors[at]}};
        } else {
          out[at] = {static_cast<Key>(key | top), static_cast<Place>(places[at])};
        }
      }
    });
    if (highest <= rows) return;
    layout_.check_ids(block.feature, first_entry, first_entry + count);
    fail_changed();
  }

  const Layout& layout_;
  const Bags& bags_;
  const Order& order_;
};

Uses group_in_smallest_records(Context& context, const Layout& layout, const Bags& bags,
                               const Order& order, int64_t grad_size) {
  const bool is_narrow = std::max(grad_size, bags.ids.size()) <= INT32_MAX &&
                         std::ranges::all_of(order.key_bits, [](int bits) { return bits < 32; });
  if (!is_narrow) return Grouping<uint64_t, int64_t, true>(layout, bags, order).run(context);
  if (bags.weights || bags.pooling == Pooling::kMean) {
    return Grouping<uint32_t, int32_t, true>(layout, bags, order).run(context);
  }
  return Grouping<uint32_t, int32_t, false>(layout, bags, order).run(context);
}

}  // namespace

Uses group_uses(Context& context, const Layout& layout, const Bags& bags, int64_t grad_size) {
  const Order order(layout);
  Uses uses = group_in_smallest_records(context, layout, bags, order, grad_size);
  const Indices ptr(uses.ptr);
  const auto group_at = [&](int64_t position) {
    return partition_point(ptr.size(), [&](int64_t group) { return ptr[group] < position; });
  };
  for (size_t table = 0; table < uses.tables.size(); ++table) {
    uses.tables[table].first_group = group_at(order.table_starts[table]);
    uses.tables[table].end_group = group_at(order.table_starts[table + 1]);
  }
  return uses;
}

Uses group_table(Context& context, const Shape& table, const View& ids,
                 const std::optional<View>& offsets, const std::optional<View>& weights) {
  const int64_t width = table[1];
  const std::array<int64_t, 2> columns{0, width};
  const std::array<int64_t, 2> one_bag{0, ids.size()};
  const Tables tables{.weights = View(nullptr, DType::kFloat32, {table.elements()}),
                      .starts = View(columns.data(), {1}),
                      .columns = View(columns.data(), {2})};
  const Bags bags{.ids = ids,
                  .offsets = offsets.value_or(View(one_bag.data(), {2})),
                  .pooling = offsets ? Pooling::kSum : Pooling::kNone,
                  .weights = weights};
  const int64_t gradients = offsets ? offsets->size() - 1 : ids.size();
  return group_uses(context, Layout(context, tables, bags, width), bags, gradients * width);
}

Piece sums_of(const Uses& uses, const TableGroups& table, const View& grad, int64_t width,
              UpdateKernel kernel, const void* state) {
  // The gradient is read as a table whose rows may start at any element.
  const Gather gather{.table = {grad.data(), grad.size() - width + 1, width},
                      .ids = Indices(uses.places).raw(),
                      .weights = uses.factors ? uses.factors->data() : nullptr,
                      .weight_order = {},
                      .entries = uses.places.size(),
                      .reduce = Reduce::kSum};
  return {.first_row = table.first_group,
          .end_row = table.end_group,
          .format = RowFormat::kFloat32,
          .pool = {gather, sizeof(float), {}},
          .sink = {kernel.take, state},
          .prefetch = kernel.prefetch};
}

void apply_sums(Context& context, const Uses& uses, std::span<const Piece> pieces) {
  pool_pieces(context, RowWalk(uses.ptr, uses.places.size(), uses.places.size()), pieces,
              [](int64_t, int64_t, int64_t) { fail_changed(); });
}

}  // namespace sparsel::cpu
