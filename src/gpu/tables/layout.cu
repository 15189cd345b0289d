#include "gpu/tables/layout.h"

#include "ops/errors.h"

namespace sparsel::gpu {
namespace {

/// In the order in which the CPU makes them.
struct Checks {
  explicit Checks(Call& call)
      : offsets(call.check("offsets")),
        first_bags(call.check("first_bags")),
        columns(call.check("columns")),
        format(call.check("the table of feature {} has type {}, which is no row format")),
        width(call.check("the table of feature {} has width {}, but the limit is {}")),
        start(call.check("the table of feature {} starts at {}, but weights has {} elements")),
        first_row(call.check("first_rows holds {}")),
        room(call.check("the table of feature {} has {} rows, but weights has room for {}")),
        total_width(call.check("the widths add up to {}, but the result's is given as {}")),
        one_width(call.check(
            "without pooling every table must have width {}, but that of feature {} has {}")),
        out_span(call.check("out_starts")),
        rank_span(call.check("rank_bags[{}] must run from 0 to {}, but runs from {} to {}")),
        rank_order(call.check("rank_bags[{}] must ascend to {}, but has {} after {}")),
        out_block(call.check("out_starts gives rank {} of feature {} the elements {} to {}, but it "
                             "has {} bags of width {}")) {}

  Check offsets;
  Check first_bags;
  Check columns;
  Check format;
  Check width;
  Check start;
  Check first_row;
  Check room;
  Check total_width;
  Check one_width;
  Check out_span;
  Check rank_span;
  Check rank_order;
  Check out_block;
};

/// What a feature learns from the others.
struct Neighbours {
  int64_t next_start;
  int64_t next_first_row;
  int64_t owner;
};

SPARSEL_DEVICE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

SPARSEL_DEVICE int64_t smallest_in_group(int64_t value) {
  return across_lanes(value, kGroupLanes, [](int64_t a, int64_t b) { return smaller(a, b); });
}

struct Describer {
  SPARSEL_DEVICE int64_t width_of(int64_t at) const {
    return subtract(columns.raw[at + 1], columns.raw[at]);
  }
  SPARSEL_DEVICE int64_t first_entry(int64_t at) const {
    return layout.offsets[layout.first_bag(at)];
  }
  SPARSEL_DEVICE bool has_ids(int64_t at) const { return first_entry(at + 1) > first_entry(at); }

  /// Features that share a table repeat its start, so a table ends at the next larger one.
  SPARSEL_DEVICE Neighbours survey(int64_t at, int lane) const {
    Neighbours found{elements, INT64_MAX, at};
    const bool counts_rows = first_rows.data != nullptr;
    for (int64_t other = lane; at < layout.count && other <= layout.count; other += kGroupLanes) {
      if (counts_rows && first_rows[other] > first_rows[at]) {
        found.next_first_row = smaller(found.next_first_row, first_rows[other]);
      }
      if (other == layout.count) break;
      if (starts[other] > starts[at]) found.next_start = smaller(found.next_start, starts[other]);
      if (other < found.owner && starts[other] == starts[at] && has_ids(other) &&
          width_of(other) > 0) {
        found.owner = other;
      }
    }
    return {smallest_in_group(found.next_start), smallest_in_group(found.next_first_row),
            smallest_in_group(found.owner)};
  }

  SPARSEL_DEVICE Feature describe(int64_t at, const Neighbours& neighbours) const {
    Feature feature{};
    feature.owner = static_cast<int>(neighbours.owner);
    feature.has_ids = has_ids(at);
    feature.first_entry = first_entry(at);
    const RowFormat format = formats != nullptr ? RowFormat{formats[at]} : plain_format;
    const int64_t width = width_of(at);
    const int64_t start = starts[at];
    if (format > RowFormat::kFloat8) refuse(checks.format, at, at, format);
    if (width > kMaxTableWidth) refuse(checks.width, at, at, width, kMaxTableWidth);
    if (!is_valid_id(start, elements + 1)) refuse(checks.start, at, at, start, elements);
    if (layout.pooling == Pooling::kNone && width != layout.size) {
      refuse(checks.one_width, at, layout.size, at, width);
    }
    if (format > RowFormat::kFloat8 || !is_valid_id(width, kMaxTableWidth + 1) ||
        !is_valid_id(start, elements + 1)) {
      return feature;
    }

    const int64_t stride = ceil_div(row_bytes(format, width), alignment) * alignment;
    const int64_t bytes = (neighbours.next_start - start) * layout.element_bytes;
    feature.rows = stride > 0 ? bytes / stride : INT64_MAX;
    if (first_rows.data != nullptr) {
      const bool is_last = neighbours.next_first_row == INT64_MAX;
      const int64_t rows =
          is_last || first_rows[at] < 0 ? 0 : neighbours.next_first_row - first_rows[at];
      // A table without rows cannot be told from the one after it, but then it has no ids either.
      if (rows > feature.rows && feature.has_ids) refuse(checks.room, at, at, rows, feature.rows);
      feature.rows = smaller(rows, feature.rows);
    }
    feature.start = start;
    feature.stride = static_cast<int>(stride);
    feature.width = static_cast<int>(width);
    feature.format = format;
    feature.column = columns.raw[at];
    feature.in_quads = width % kQuad == 0 && stride % quad_alignment(format) == 0 &&
                       is_aligned(layout.first_row(feature), quad_alignment(format));
    return feature;
  }

  SPARSEL_DEVICE void check_ranks(int64_t at, int lane) const {
    const int64_t bags = layout.first_bags.length(at);
    const auto bag_of = [&](int64_t rank) {
      return layout.rank_bags[at * (layout.ranks + 1) + rank];
    };
    if (lane == 0 && (bag_of(0) != 0 || bag_of(layout.ranks) != bags)) {
      refuse(checks.rank_span, at, at, bags, bag_of(0), bag_of(layout.ranks));
    }
    for (int64_t rank = lane; rank < layout.ranks; rank += kGroupLanes) {
      const int64_t position = at * layout.ranks + rank;
      const int64_t first = bag_of(rank);
      const int64_t end = bag_of(rank + 1);
      const int64_t start = layout.out_starts[rank * layout.count + at];
      const int64_t next = layout.out_starts[rank * layout.count + at + 1];
      const int64_t own = subtract(end, first);
      if (first > end || end > bags) {
        refuse(checks.rank_order, position, at, bags, end, first);
      } else if (start < 0 || start > next || next - start != multiply(own, width_of(at))) {
        refuse(checks.out_block, position, rank, at, start, next, own, width_of(at));
      }
    }
  }

  /// Each thread has one element of each list.
  SPARSEL_DEVICE void check_lists(int64_t at) const {
    if (at <= layout.offsets.rows) layout.offsets.verify(checks.offsets, at);
    if (at > layout.count) return;
    const bool is_variable = layout.first_bags.raw.data != nullptr;
    if (is_variable) layout.first_bags.verify(checks.first_bags, at);
    Pointers running = columns;
    running.entries = columns.raw[layout.count];
    running.verify(checks.columns, at);
    if (first_rows.data != nullptr && first_rows[at] < 0)
      refuse(checks.first_row, at, first_rows[at]);
    if (at > 0) return;
    if (is_variable) {
      Pointers blocks = columns;
      blocks.raw = layout.out_starts;
      blocks.rows = layout.ranks * layout.count;
      blocks.entries = layout.size;
      blocks.verify(checks.out_span, 0);
    } else if (layout.pooling != Pooling::kNone && running.entries != layout.size) {
      refuse(checks.total_width, 0, running.entries, layout.size);
    }
  }

  Layout layout;
  Feature* features;
  int64_t elements;
  Indices starts;
  Pointers columns;
  Indices first_rows;
  const uint8_t* formats;
  RowFormat plain_format;
  int64_t alignment;
  Checks checks;
};

/// Each feature has a group of lanes.
SPARSEL_KERNEL(kBlockThreads)
void describe_features(Describer describer) {
  const Layout& layout = describer.layout;
  describer.check_lists(thread_index());
  if (int64_t{blockIdx.x} * kBlockThreads >= layout.count * kGroupLanes) return;
  const int64_t at = thread_index() / kGroupLanes;
  const int lane = threadIdx.x % kGroupLanes;
  const Neighbours neighbours = describer.survey(at, lane);
  if (at >= layout.count) return;
  if (lane == 0) describer.features[at] = describer.describe(at, neighbours);
  if (layout.first_bags.raw.data != nullptr) describer.check_ranks(at, lane);
}

Layout describe(Call& call, const Tables& tables, const Bags& bags, int64_t size,
                Feature* features) {
  const int64_t count = tables.starts.size();
  require(count <= INT32_MAX, "there are ", count, " features, but the limit is ", INT32_MAX);
  const Checks checks(call);
  const Pointers offsets(bags.offsets, bags.ids.size());
  const auto& variable = bags.variable;
  const auto& packing = tables.packing;
  const Layout layout{
      .features = features,
      .count = count,
      .tables = tables.weights.data<char>(),
      .element_bytes = size_of(tables.weights.dtype()),
      .decode = Decoder(packing ? packing->float8 : Float8Format{}),
      .ids = Indices(bags.ids),
      .weights = bags.weights ? bags.weights->data<float>() : nullptr,
      .offsets = offsets,
      .pooling = bags.pooling,
      .bags = bags.pooling == Pooling::kNone ? offsets.entries : offsets.rows,
      .size = size,
      .results = lookup_shape(tables, bags, size).elements(),
      .batch = offsets.rows / count,
      .by_batch = Divisor(std::max<int64_t>(offsets.rows / count, 1)),
      .first_bags = variable ? Pointers(variable->first_bags, offsets.rows) : Pointers(),
      .rank_bags = variable ? Indices(variable->rank_bags) : Indices(std::nullopt),
      .out_starts = variable ? Indices(variable->out_starts) : Indices(std::nullopt),
      .ranks = variable ? variable->rank_bags.shape()[1] - 1 : 0,
      .id_check = call.check("ids[{}] is {}, but the table of feature {} has {} rows")};
  const Describer describer{.layout = layout,
                            .features = features,
                            .elements = tables.weights.size(),
                            .starts = Indices(tables.starts),
                            .columns = Pointers(tables.columns, 0),
                            .first_rows = Indices(tables.first_rows),
                            .formats = packing ? packing->formats.data<uint8_t>() : nullptr,
                            .plain_format = format_of(tables.weights.dtype()),
                            .alignment = packing ? packing->row_alignment : 1,
                            .checks = checks};
  launch<describe_features>(call.stream(),
                            grid_for(std::max(offsets.rows + 1, count * kGroupLanes)), describer);
  return layout;
}

}  // namespace

LayoutMemory::LayoutMemory(Call& call, const Tables& tables, const Bags& bags, int64_t size)
    : features_(call.context(), tables.starts.size()),
      layout_(describe(call, tables, bags, size, features_.data())) {}

int64_t LayoutMemory::mean_width() const {
  return std::min(ceil_div(layout_.results, std::max<int64_t>(layout_.bags, 1)), kMaxTableWidth);
}

}  // namespace sparsel::gpu
