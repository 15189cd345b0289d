#include "ops/tables/slices.h"

#include <gtest/gtest.h>

#include <cmath>

#include "cases.h"

namespace sparsel::test {
namespace {

using Floats = std::vector<float>;

Floats fractions(int64_t count, uint64_t seed) {
  Floats out;
  for (const int64_t number : random_ids(count, 8, seed)) out.push_back((number + 1) / 8.0F);
  return out;
}

struct Training {
  Training(SliceMethod method, int64_t table_rows, int64_t table_width, const Ids& slice_ids)
      : rule{method, 0.5F, 0.25F, 0.1F, 0.2F, 0.9F},
        rows(table_rows),
        width(table_width),
        ids(slice_ids),
        values(fractions(length_of(ids) * width, 9)) {
    const int count = method == SliceMethod::kSgd ? 1 : method == SliceMethod::kAdam ? 3 : 2;
    for (int at = 0; at < count; ++at) variables.push_back(fractions(rows * width, at));
  }

  std::vector<MutableView> views() {
    std::vector<MutableView> all;
    all.reserve(variables.size());
    for (Floats& one : variables) all.emplace_back(one.data(), DType::kFloat32, Shape{rows, width});
    return all;
  }

  View gradient() const { return {values.data(), {length_of(ids), width}}; }

  void step(int threads) {
    HostContext context(threads);
    apply_slices(context, views(), ids, gradient(), rule);
  }

  void step_densely() {
    HostContext context(1);
    apply_gradient(context, views(), gradient(), View(&rule.rate, {}), rule);
  }

  void step_slowly() {
    std::vector<double> sums(rows * width);
    std::vector<double> squares(rows * width);
    for (int64_t at = 0; at < std::ssize(values); ++at) {
      if (ids[at / width] < 0) continue;
      sums[ids[at / width] * width + at % width] += values[at];
      squares[ids[at / width] * width + at % width] += values[at] * values[at];
    }
    for (int64_t at = 0; at < rows * width; ++at) {
      double direction = sums[at];
      float& last = variables.back()[at];
      if (rule.method == SliceMethod::kAdam) {
        variables[1][at] += rule.mean_gain * (sums[at] - variables[1][at]);
        last += rule.square_gain * (squares[at] - last);
        direction = variables[1][at] / (std::sqrt(last) + rule.epsilon);
      } else if (rule.method != SliceMethod::kSgd) {
        const bool decays = rule.method == SliceMethod::kRmsprop;
        last = decays ? rule.kept * last + rule.square_gain * squares[at] : last + squares[at];
        direction /= std::sqrt(last + rule.epsilon);
      }
      variables[0][at] -= rule.rate * direction;
    }
  }

  SliceRule rule;
  int64_t rows;
  int64_t width;
  Ids ids;
  Floats values;
  std::vector<Floats> variables;
};

constexpr SliceMethod kMethods[] = {SliceMethod::kSgd, SliceMethod::kAdagrad, SliceMethod::kRmsprop,
                                    SliceMethod::kAdam};

void expect_one_step_later(const Training& found, Training start) {
  start.step_slowly();
  const auto is_near = [](float a, float b) { return std::abs(a - b) <= 1e-5 * (1 + std::abs(b)); };
  for (size_t at = 0; at < start.variables.size(); ++at) {
    EXPECT_TRUE(std::ranges::equal(found.variables[at], start.variables[at], is_near))
        << "variable " << at << " of width " << start.width;
  }
}

void expect_right(const Training& start) {
  Training alone = start;
  Training threaded = start;
  alone.step(1);
  threaded.step(3);
  EXPECT_EQ(alone.variables, threaded.variables);
  expect_one_step_later(alone, start);
}

TEST(Slices, EachMethodFollowsItsFormula) {
  for (const SliceMethod method : kMethods) {
    for (const int64_t width : {0, 1, 5, 16, 67})
      expect_right({method, 9, width, {8, 0, 3, 3, 8, 3}});
    expect_right({method, 4, 3, {}});
    expect_right({method, 3, 5, random_ids(4000, 2)});
  }
  expect_right({SliceMethod::kAdam, 1100, 67, random_ids(500, 1100)});
  expect_right({SliceMethod::kAdam, 4, 3, {-1, 2, INT64_MIN}});
}

TEST(Slices, ABadIdChangesNothing) {
  for (const SliceMethod method : kMethods) {
    Training training(method, 4, 3, {0, 1, 4});
    const auto before = training.variables;
    EXPECT_EQ(message_of<std::out_of_range>([&] { training.step(1); }),
              "apply_slices: ids[2] is 4, outside [0, 4)");
    EXPECT_EQ(training.variables, before);
  }
}

TEST(Slices, ADenseGradientIsOneSliceForEachRow) {
  for (const SliceMethod method : {SliceMethod::kRmsprop, SliceMethod::kAdam}) {
    const Training start(method, 3, 67, {0, 1, 2});
    Training training = start;
    training.step_densely();
    expect_one_step_later(training, start);

    Training too_short(method, 3, 67, {0});
    EXPECT_THROW(too_short.step_densely(), std::invalid_argument);
    EXPECT_EQ(too_short.variables, start.variables);
  }
}

TEST(Slices, TakeRowsKeepsTheShapeOfTheIds) {
  HostContext context(1);
  const Ids table{1, 2, 3, 4, 5, 6};
  const std::vector<int32_t> ids{2, 0};
  const Array rows = take_rows(context, View(table.data(), {3, 2}), View(ids.data(), {2, 1}));
  EXPECT_EQ(rows.shape(), (Shape{2, 1, 2}));
  EXPECT_EQ(to_vector(rows), (Ids{5, 6, 1, 2}));
  EXPECT_THROW(take_rows(context, View(table.data(), {2, 3}), ids), std::out_of_range);
}

}  // namespace
}  // namespace sparsel::test
