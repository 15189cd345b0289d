#include <gtest/gtest.h>

#include <array>
#include <stdexcept>

#include "cases.h"
#include "ops/tables/row_formats.h"

namespace sparsel::test {
namespace {

using Floats = std::vector<float>;

Floats whole_numbers(int64_t count, uint64_t seed) {
  const Ids numbers = random_ids(count, 7, seed);
  return {numbers.begin(), numbers.end()};
}

/// Two features that share one table.
struct Shared {
  Shared(int64_t table_rows, int64_t table_width, const Ids& lengths)
      : rows(table_rows),
        width(table_width),
        bags(lengths, rows),
        weights(whole_numbers(rows * width, 1)),
        columns{0, width, 2 * width},
        grad(whole_numbers(bags.m() * width, 2)) {
    for (const int64_t row : bags.col) ids.push_back(row == 0 ? -1 : row);
  }

  Tables tables() const { return {weights, starts, columns}; }
  Bags batch() const { return {ids, bags.rowptr}; }
  View gradient() const { return {grad.data(), {bags.m() / 2, 2 * width}}; }

  /// Calls visit(entry, element of the table, element of the result) for every term of the lookup.
  template <class Visitor>
  void for_each_term(const Visitor& visit) const {
    const int64_t samples = bags.m() / 2;
    for (int64_t entry = 0; entry < bags.entries(); ++entry) {
      const int64_t bag = bags.row[entry];
      const int64_t out = (bag % samples * 2 + bag / samples) * width;
      for (int64_t at = 0; at < width && ids[entry] >= 0; ++at) {
        visit(entry, ids[entry] * width + at, out + at);
      }
    }
  }

  Floats sums() const {
    Floats out(grad.size());
    for_each_term([&](int64_t, int64_t from, int64_t to) { out[to] += weights[from]; });
    return out;
  }

  int64_t rows;
  int64_t width;
  Pattern bags;
  Ids ids;
  Floats weights;
  Ids starts{0, 0};
  Ids columns;
  Floats grad;
};

constexpr std::array<int64_t, 14> kWidths{1, 2, 3, 4, 5, 8, 12, 15, 16, 20, 33, 64, 66, 132};

TEST(Embedding, LookupAndGradientsMatchPlainLoops) {
  HostContext context(3);
  std::vector<Shared> cases{
      {3, 5, {2, 0, 3000, 1025}}, {5000, 2, random_ids(9000, 5)}, {4, 3, {0, 0}}};
  for (const int64_t width : kWidths) cases.emplace_back(9, width, Ids{3, 0, 40, 1});
  for (const Shared& given : cases) {
    SCOPED_TRACE(given.width);
    Floats for_table(given.weights.size());
    Floats for_weights(given.ids.size());
    given.for_each_term([&](int64_t entry, int64_t from, int64_t to) {
      for_table[from] += given.grad[to];
      for_weights[entry] += given.grad[to] * given.weights[from];
    });
    const Tables tables = given.tables();
    EXPECT_EQ(to_vector<float>(lookup(context, tables, given.batch(), 2 * given.width)),
              given.sums());
    EXPECT_EQ(
        to_vector<float>(lookup_tables_grad(context, tables, given.batch(), given.gradient())),
        for_table);
    EXPECT_EQ(
        to_vector<float>(lookup_weights_grad(context, tables, given.batch(), given.gradient())),
        for_weights);
  }
}

TEST(Embedding, QuantizedRowsGiveTheSameSums) {
  HostContext context(2);
  for (const RowFormat format : {RowFormat::kInt8, RowFormat::kInt4, RowFormat::kInt2}) {
    const int bits = element_bits(format);
    for (const int64_t width : kWidths) {
      Shared given(9, width, {3, 0, 40, 1});
      // Rows of 0 and the top code have scale 1, and so lose nothing.
      for (float& weight : given.weights)
        weight = weight > 3 ? static_cast<float>((int64_t{1} << bits) - 1) : 0;
      const auto bytes =
          to_vector<uint8_t>(quantize_rows(context, View(given.weights.data(), {9, width}), bits));
      const std::vector<uint8_t> formats(2, static_cast<uint8_t>(format));
      const Tables tables{bytes, given.starts, given.columns, std::nullopt, Packing{formats}};
      EXPECT_EQ(to_vector<float>(lookup(context, tables, given.batch(), 2 * width)), given.sums())
          << bits << " bits, width " << width;
    }
  }
}

TEST(Embedding, TheFirstStepOfEachOptimizer) {
  HostContext context(2);
  const Ids zero{0};
  const Ids row{1, 1};
  const Ids offsets{0, 2};
  for (const Method method :
       {Method::kSgd, Method::kAdagrad, Method::kRowwiseAdagrad, Method::kAdam}) {
    for (const int64_t width : kWidths) {
      std::vector<Float16> weights(2 * width, Float16{0x3C00});  // 1
      Floats first(method == Method::kRowwiseAdagrad ? 2 : 2 * width);
      Floats second(2 * width);
      const Floats grad(width, 0.5F);
      const Ids columns{0, width};
      Optimizer optimizer{.method = method,
                          .learning_rate = 0.25,
                          .eps = 0,
                          .beta1 = 0.5,
                          .beta2 = 0.75,
                          .rounding_seed = 1};
      if (method != Method::kSgd) optimizer.first = {first, zero};
      if (method == Method::kAdam) optimizer.second = {second, zero};
      const Tables tables{weights, zero, columns};
      update_tables(context, weights, tables, {row, offsets}, View(grad.data(), {1, width}),
                    optimizer);
      for (int64_t at = 0; at < 2 * width; ++at) {
        EXPECT_EQ(weights[at].bits, at < width ? 0x3C00 : 0x3A00) << width;  // 0.75
      }
    }
  }
}

TEST(Embedding, ABadIdIsFoundBeforeAnythingChanges) {
  HostContext context(2);
  for (const int64_t id : {int64_t{-2}, int64_t{50}, INT64_MAX, INT64_MIN}) {
    Shared given(50, 8, Ids(4000, 6));
    given.ids.back() = id;
    const Floats before = given.weights;
    EXPECT_THROW(lookup(context, given.tables(), given.batch(), 16), std::out_of_range);
    EXPECT_THROW(
        update_tables(context, given.weights, given.tables(), given.batch(), given.gradient(), {}),
        std::out_of_range);
    EXPECT_EQ(given.weights, before);
  }
}

TEST(Embedding, WildMetadataIsRefused) {
  HostContext context(1);
  for (const int64_t wild : {int64_t{-1}, int64_t{1} << 40, INT64_MAX, INT64_MIN}) {
    for (Ids Shared::* part : {&Shared::starts, &Shared::columns}) {
      Shared given(9, 4, {1, 2});
      (given.*part)[1] = wild;
      EXPECT_THROW(lookup(context, given.tables(), given.batch(), 8), std::invalid_argument);
    }
  }
}

}  // namespace
}  // namespace sparsel::test
