#include "comparison.h"
#include "ops/tables/row_formats.h"

namespace sparsel::test {
namespace {

constexpr std::array kMethods{Method::kSgd, Method::kAdagrad, Method::kRowwiseAdagrad,
                              Method::kAdam};

/// Two features with half of the bags each. If their widths are equal, they share a table.
struct Lookup {
  bool is_shared() const { return width == second_width; }
  int64_t size() const { return pooling == Pooling::kNone ? width : width + second_width; }
  int64_t elements() const { return bags.n * (is_shared() ? width : width + second_width); }
  Data index(const Ids& ids) const { return {ids, index_type}; }
  Data starts(int64_t row_size) const { return index({0, is_shared() ? 0 : bags.n * row_size}); }

  std::string name(std::string_view what) const {
    return joined(what, ", ", dtype, ", widths ", width, " and ", second_width, ", pooling ",
                  static_cast<int>(pooling), is_variable ? ", variable" : "");
  }

  Tables tables(Side& side, const View& weights, int64_t row_size) const {
    return {weights, side(starts(row_size)), side(index({0, width, width + second_width}))};
  }

  Bags batch(Side& side) const {
    Ids ids = bags.col;
    for (size_t at = 4; at < ids.size(); at += 9) ids[at] = -1;
    Bags given{side(index(ids)), side(index(bags.rowptr)), pooling};
    if (is_weighted) given.weights = side(whole_numbers(DType::kFloat32, {bags.entries()}, 1));
    if (!is_variable) return given;
    // The first feature has one bag, from the second of two ranks. The other has the rest.
    const int64_t rest = bags.m() - 1;
    given.variable = {side(index({0, 1, bags.m()})),
                      side(index({0, 0, 1, 0, 1, rest}).reshaped({2, 3})),
                      side(index(offsets_of({0, second_width, width, (rest - 1) * second_width})))};
    return given;
  }

  Shape result_shape() const {
    if (is_variable) return {width + (bags.m() - 1) * second_width};
    return {pooling == Pooling::kNone ? bags.entries() : bags.m() / 2, size()};
  }

  View grad(Side& side) const { return side(whole_numbers(DType::kFloat32, result_shape(), 2)); }

  const Pattern& bags;
  int64_t width = 8;
  int64_t second_width = 8;
  DType dtype = DType::kFloat32;
  DType index_type = DType::kInt64;
  Pooling pooling = Pooling::kSum;
  bool is_weighted = false;
  bool is_variable = false;
};

void look_up_and_back(Side& side, const Lookup& given) {
  const View weights = side(whole_numbers(given.dtype, {given.elements()}));
  const Tables tables = given.tables(side, weights, given.width);
  const Bags batch = given.batch(side);
  side.keep(lookup(side, tables, batch, given.result_shape()[-1], given.dtype));
  side.keep(lookup_tables_grad(side, tables, batch, given.grad(side)));
  if (given.is_weighted) side.keep(lookup_weights_grad(side, tables, batch, given.grad(side)));
}

void update(Side& side, const Lookup& given, Method method, bool counts_step = false) {
  const MutableView weights = side(fractions(given.dtype, {given.elements()}));
  const auto state = [&](bool per_row) {
    const int64_t size = per_row ? 2 * given.bags.n : given.elements();
    return OptimizerState{side(fractions(DType::kFloat32, {size}, 1)),
                          side(given.starts(per_row ? 1 : given.width))};
  };
  const bool is_rowwise = method == Method::kRowwiseAdagrad;
  Optimizer optimizer{.method = method, .learning_rate = 0.125, .step = 3, .rounding_seed = 5};
  if (method != Method::kSgd) optimizer.first = state(is_rowwise);
  if (method == Method::kAdam) optimizer.second = state(false);
  if (method == Method::kAdam || is_rowwise) optimizer.weight_decay = 0.25;
  if (is_rowwise) optimizer.max_norm = 5;
  if (counts_step) optimizer.schedule.steps_taken = side(Data(Ids{6}));
  const Tables tables = given.tables(side, weights, given.width);
  const Bags batch = given.batch(side);
  update_tables(side, weights, tables, batch, given.grad(side), optimizer);
}

/// Random bytes under a scale of 0.5 and a bias of -2, or whole numbers.
Data packed_rows(RowFormat format, int64_t rows, int64_t width) {
  const int64_t bytes = row_bytes(format, width);
  Data table(random_ids(rows * bytes, 256), DType::kUInt8);
  for (const DType dtype : kRowTypes) {
    if (format == format_of(dtype)) table.bytes = whole_numbers(dtype, {rows, width}).bytes;
  }
  const Data header(Ids{0x00, 0x38, 0x00, 0xC0}, DType::kUInt8);
  for (int64_t row = 0; has_header(format) && row < rows; ++row) {
    std::copy(header.bytes.begin(), header.bytes.end(), &table.bytes[row * bytes]);
  }
  return table;
}

void look_up_packed(Side& side, const Lookup& given, RowFormat format) {
  Tables tables = given.tables(side, side(packed_rows(format, given.bags.n, given.width)), 0);
  tables.packing = {side(Data(Ids(2, static_cast<int>(format)), DType::kUInt8))};
  side.keep(lookup(side, tables, given.batch(side), given.size()));
}

void compare_lengths(Comparison& comparison, const Pattern& bags) {
  const auto both = [&](const Lookup& given, Method method) {
    const Match match = given.pooling == Pooling::kMean ? Match::kRounded : Match::kExact;
    comparison.run(
        given.name("lookup"), bags, [&](Side& side) { look_up_and_back(side, given); }, match);
    comparison.run(
        given.name(joined("update_tables ", static_cast<int>(method))), bags,
        [&](Side& side) { update(side, given, method); }, Match::kRounded);
  };
  both({.bags = bags, .is_weighted = true}, Method::kRowwiseAdagrad);
  both({.bags = bags, .second_width = 3, .index_type = DType::kInt32, .pooling = Pooling::kMean},
       Method::kAdagrad);
  both({.bags = bags, .dtype = DType::kFloat16, .pooling = Pooling::kNone}, Method::kSgd);
  if (bags.m() > 1) both({.bags = bags, .second_width = 4, .is_variable = true}, Method::kAdam);
  comparison.run(
      joined("update_tables that counts its step, ", bags.entries(), " ids"),
      [&](Side& side) { update(side, {bags}, Method::kAdam, true); }, Match::kRounded);
  comparison.run("lookup of packed rows", bags,
                 [&](Side& side) { look_up_packed(side, {bags}, RowFormat::kInt4); });
}

void compare_width(Comparison& comparison, int64_t width) {
  const Pattern bags = Comparison::ordinary();
  for (const DType dtype : kRowTypes) {
    const Lookup given{bags, width, 4, dtype, DType::kInt32, Pooling::kSum, true};
    comparison.run(given.name("lookup"), [&](Side& side) { look_up_and_back(side, given); });
    for (const Method method : kMethods) {
      comparison.run(
          given.name(joined("update_tables ", static_cast<int>(method))),
          [&](Side& side) { update(side, given, method); }, Match::kRounded);
    }
    comparison.run(joined("quantize_rows, ", dtype, ", width ", width), [&](Side& side) {
      const View rows = side(fractions(dtype, {9, width}));
      for (const int64_t bits : {8, 4, 2}) side.keep(quantize_rows(side, rows, bits, bits == 4));
    });
  }
  for (int format = 0; format <= static_cast<int>(RowFormat::kFloat8); ++format) {
    const auto body = [&](Side& side) {
      look_up_packed(side, {bags, width, width}, static_cast<RowFormat>(format));
    };
    comparison.run(joined("lookup of format ", format, ", width ", width), body, Match::kRounded);
  }
}

}  // namespace

void compare_table_operators(Comparison& comparison) {
  for (const Pattern& bags : comparison.patterns()) compare_lengths(comparison, bags);
  for (const int64_t width : {1, 3, 16, 33, 64, 132, 513}) compare_width(comparison, width);
  const Pattern many(Ids(330, 100), 40);
  comparison.run(
      "update_tables with more uses than groups in a block",
      [&](Side& side) { update(side, {many, 132, 132}, Method::kSgd); }, Match::kRounded);
}

}  // namespace sparsel::test
