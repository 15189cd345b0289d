#include "cpu/tables/layout.h"

#include <algorithm>
#include <numeric>

#include "cpu/parallel.h"
#include "ops/errors.h"
#include "ops/shapes.h"
#include "ops/tables/row_formats.h"

namespace sparsel::cpu {
namespace {

std::vector<int64_t> sorted(const View& view) {
  const Indices indices(view);
  std::vector<int64_t> values(view.size());
  for (int64_t at = 0; at < view.size(); ++at) values[at] = indices[at];
  std::sort(values.begin(), values.end());
  return values;
}

/// The next larger value, since features that share a table repeat one.
int64_t next_above(const std::vector<int64_t>& ascending, int64_t value, int64_t otherwise) {
  const auto next = std::upper_bound(ascending.begin(), ascending.end(), value);
  return next == ascending.end() ? otherwise : *next;
}

Bags with_steady_offsets(Snapshots& steady, Bags bags, Layout::Use use) {
  if (use == Layout::Use::kBackward) bags.offsets = steady(bags.offsets);
  if (bags.variable) {
    const auto [first_bags, rank_bags, out_starts] = *bags.variable;
    bags.variable = {steady(first_bags), steady(rank_bags), steady(out_starts)};
  }
  return bags;
}

}  // namespace

Array unit_pointers(Context& context, int64_t last) {
  Array ptr = allocate<int64_t>(context, last + 1);
  parallel_ranges(context, last + 1, 8 * kGrain, [&](int64_t begin, int64_t end) {
    std::iota(ptr.mutable_data<int64_t>() + begin, ptr.mutable_data<int64_t>() + end, begin);
  });
  return ptr;
}

Layout::Layout(Context& context, const Tables& given_tables, const Bags& bags, int64_t size,
               Use use)
    : steady_(context),
      bags_(with_steady_offsets(steady_, bags, use)),
      features_(given_tables.starts.size()),
      length_bits_(check_pointers(context, "offsets", bags_.offsets, bags.ids.size())) {
  if (bags_.variable) {
    check_pointers(context, "first_bags", bags_.variable->first_bags, bags.offsets.size() - 1);
  }
  const Tables tables{given_tables.weights, steady_(given_tables.starts),
                      steady_(given_tables.columns), steady_(given_tables.first_rows),
                      given_tables.packing};
  read_features(context, tables);
  count_rows(tables);
  if (bags_.variable) {
    place_variable(*bags_.variable, size);
  } else if (bags.pooling == Pooling::kNone) {
    place_unpooled(context, size);
  } else {
    place_pooled(size);
  }
}

int64_t Layout::first_bag(int64_t feature) const {
  if (bags_.variable) return Indices(bags_.variable->first_bags)[feature];
  return (bags_.offsets.size() - 1) / std::ssize(features_) * feature;
}

void Layout::read_features(Context& context, const Tables& tables) {
  const Indices columns(tables.columns);
  const Indices offsets(bags_.offsets);
  check_pointers(context, "columns", tables.columns, columns[columns.size() - 1]);
  for (int64_t at = 0; at < std::ssize(features_); ++at) {
    Feature& feature = features_[at];
    feature.start = Indices(tables.starts)[at];
    feature.width = columns[at + 1] - columns[at];
    feature.first_entry = offsets[first_bag(at)];
    feature.end_entry = offsets[first_bag(at + 1)];
    if (feature.first_entry < 0 || feature.first_entry > feature.end_entry ||
        feature.end_entry > bags_.ids.size()) {
      fail_changed();
    }
    feature.format = tables.packing ? RowFormat{tables.packing->formats.data<uint8_t>()[at]}
                                    : format_of(tables.weights.dtype());
    require(feature.format <= RowFormat::kFloat8, "the table of feature ", at, " has type ",
            static_cast<int64_t>(feature.format), ", which is no row format");
    require(feature.width <= kMaxTableWidth, "the table of feature ", at, " has width ",
            feature.width, ", but the limit is ", kMaxTableWidth);
    require(feature.start >= 0 && feature.start <= tables.weights.size(), "the table of feature ",
            at, " starts at ", feature.start, ", but weights has ", tables.weights.size(),
            " elements");
    const int64_t alignment = tables.packing ? tables.packing->row_alignment : 1;
    feature.stride = ceil_div(row_bytes(feature.format, feature.width), alignment) * alignment;
  }
}

void Layout::count_rows(const Tables& tables) {
  const std::vector<int64_t> starts = sorted(tables.starts);
  const auto first_rows = tables.first_rows ? sorted(*tables.first_rows) : std::vector<int64_t>{};
  if (!first_rows.empty()) require(first_rows[0] >= 0, "first_rows holds ", first_rows[0]);
  for (int64_t at = 0; at < std::ssize(features_); ++at) {
    Feature& feature = features_[at];
    const int64_t end = next_above(starts, feature.start, tables.weights.size());
    const int64_t bytes = (end - feature.start) * size_of(tables.weights.dtype());
    const int64_t room = feature.stride > 0 ? bytes / feature.stride : INT64_MAX;
    feature.rows = room;
    if (!tables.first_rows) continue;
    const int64_t first_row = Indices(*tables.first_rows)[at];
    feature.rows = next_above(first_rows, first_row, first_row) - first_row;
    // A table without rows cannot be told from the one after it, but then it has no ids either.
    require(feature.rows <= room || !feature.has_ids(), "the table of feature ", at, " has ",
            feature.rows, " rows, but weights has room for ", room);
  }
}

void Layout::add(const BagBlock& block) {
  const Feature& feature = features_[block.feature];
  if (feature.width == 0) return check_ids(block.feature, feature.first_entry, feature.end_entry);
  if (block.end_bag > block.first_bag) blocks_.push_back(block);
}

void Layout::place_pooled(int64_t size) {
  int64_t column = 0;
  for (int64_t at = 0; at < std::ssize(features_); column += features_[at++].width) {
    add({at, first_bag(at), first_bag(at + 1), column, size});
  }
  require(column == size, "the widths add up to ", column, ", but the result's is given as ", size);
}

void Layout::place_unpooled(Context& context, int64_t size) {
  for (int64_t at = 0; at < std::ssize(features_); ++at) {
    const Feature& feature = features_[at];
    require(feature.width == size, "without pooling every table must have width ", size,
            ", but that of feature ", at, " has ", feature.width);
    add({at, feature.first_entry, feature.end_entry, feature.first_entry * size, size});
  }
  unit_ptr_ = unit_pointers(context, bags_.ids.size());
  length_bits_ = 1;
}

void Layout::place_variable(const VariableSizes& batch, int64_t size) {
  const Indices rank_bags(batch.rank_bags);
  const Indices out_starts(batch.out_starts);
  const int64_t features = std::ssize(features_);
  const int64_t ranks = batch.rank_bags.shape()[1] - 1;
  const int64_t last_start = out_starts[ranks * features];
  if (out_starts[0] != 0 || last_start != size)
    fail_span("out_starts", out_starts[0], last_start, size);
  for (int64_t at = 0; at < features; ++at) {
    const int64_t base = first_bag(at);
    const int64_t count = first_bag(at + 1) - base;
    const int64_t width = features_[at].width;
    const auto bag_of = [&](int64_t rank) { return rank_bags[at * (ranks + 1) + rank]; };
    if (bag_of(0) != 0 || bag_of(ranks) != count) {
      fail_span("rank_bags[" + to_text(at) + "]", bag_of(0), bag_of(ranks), count);
    }
    for (int64_t rank = 0; rank < ranks; ++rank) {
      const int64_t first = bag_of(rank);
      const int64_t end = bag_of(rank + 1);
      require(first <= end && end <= count, Argument{"rank_bags"}, "[", at, "] must ascend to ",
              count, ", but has ", end, " after ", first);
      const int64_t start = out_starts[rank * features + at];
      const int64_t next = out_starts[rank * features + at + 1];
      require(start >= 0 && start <= next && next - start == (end - first) * width,
              "out_starts gives rank ", rank, " of feature ", at, " the elements ", start, " to ",
              next, ", but it has ", end - first, " bags of width ", width);
      add({at, base + first, base + end, start, width});
    }
  }
}

void Layout::locate(const BagBlock& block, int64_t begin, int64_t end, int64_t* at,
                    float* factors) const {
  const Indices pointers(ptr());
  const int64_t count = end - begin;
  expand_rows(pointers, begin, end, at);
  if (factors != nullptr && bags_.pooling != Pooling::kMean) {
    std::fill_n(factors, count, 1.0F);
  } else if (factors != nullptr) {
    for (int64_t i = 0; i < count; ++i) {
      factors[i] = 1 / static_cast<float>(pointers[at[i] + 1] - pointers[at[i]]);
    }
  }
  const int64_t stride = block.out_stride;
  const int64_t base = block.out_start - block.first_bag * stride;
  for (int64_t i = 0; i < count; ++i) at[i] = base + at[i] * stride;
}

void Layout::check_ids(int64_t feature, int64_t begin, int64_t end) const {
  const Indices ids(bags_.ids);
  const int64_t rows = features_[feature].rows;
  for (int64_t at = begin; at < end; ++at) {
    const int64_t id = ids[at];
    if (id >= -1 && id < rows) continue;
    fail<std::out_of_range>(Argument{"ids"}, "[", at, "] is ", id, ", but the table of feature ",
                            feature, " has ", rows, " rows");
  }
}

}  // namespace sparsel::cpu
