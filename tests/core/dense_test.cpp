// The operators behind TensorFlow's, against plain loops. Inputs are small integers, so that sums
// are exact in any order.
#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "cases.h"

namespace sparsel::test {
namespace {

using Floats = std::vector<float>;

Floats random_floats(int64_t count, uint64_t seed = 1) {
  const Ids ids = random_ids(count, 9, seed);
  Floats floats(count);
  std::transform(ids.begin(), ids.end(), floats.begin(), [](int64_t id) { return id - 4.0F; });
  return floats;
}

void expect_near(const View& actual, const Floats& expected, float tolerance) {
  ASSERT_EQ(actual.size(), std::ssize(expected));
  for (int64_t at = 0; at < actual.size(); ++at) {
    ASSERT_NEAR(actual.data<float>()[at], expected[at], tolerance) << "at " << at;
  }
}

/// out[keys[e]] += weights[e] * table[ids[e]]
Floats added(const Ids& keys, const Ids& ids, const Floats& weights, const Floats& table,
             int64_t rows, int64_t width) {
  Floats out(rows * width);
  for (int64_t e = 0; e < length_of(keys); ++e) {
    for (int64_t at = 0; at < width && keys[e] >= 0; ++at) {
      out[keys[e] * width + at] += weights[e] * table[ids[e] * width + at];
    }
  }
  return out;
}

using enum Reduce;

Segments by_id(const View& ids, int64_t count) {
  return {.index = ids, .grouping = Grouping::kIdsOrNone, .count = count};
}

TEST(Segments, EveryFormAddsTheSameRows) {
  HostContext context(3);
  for (const Pattern& a : patterns()) {
    SCOPED_TRACE(describe(a));
    for (const int64_t width : {0, 1, 13, 33}) {
      const Floats weights = random_floats(a.entries());
      const Floats data = random_floats(a.n * width, 2);
      const Floats grad = random_floats(a.m() * width, 3);
      const View data_view(data.data(), {a.n, width});
      const View grad_view(grad.data(), {a.m(), width});
      const Floats forward = added(a.row, a.col, weights, data, a.m(), width);
      const Floats backward = added(a.col, a.row, weights, grad, a.n, width);

      for (const Grouping grouping : {Grouping::kSortedIds, Grouping::kIds}) {
        const Segments entries{a.row, a.col, weights, {}, grouping, a.m()};
        EXPECT_EQ(to_vector<float>(segment_reduce(context, entries, data_view, kSum)), forward);
        EXPECT_EQ(to_vector<float>(segment_grad(context, entries, grad_view, kSum, a.n)), backward);
      }
      EXPECT_EQ(
          to_vector<float>(segment_reduce(context, {a.rowptr, a.col, weights}, data_view, kSum)),
          forward);

      std::vector<int32_t> indices(2 * a.entries());
      for (int64_t e = 0; e < a.entries(); ++e) {
        indices[2 * e] = static_cast<int32_t>(a.row[e]);
        indices[2 * e + 1] = static_cast<int32_t>(a.col[e]);
      }
      const View pairs(indices.data(), {a.entries(), 2});
      const Segments matrix{pairs, {}, weights, {}, Grouping::kPairs, a.m()};
      const Segments transposed{pairs, {}, weights, {}, Grouping::kSwappedPairs, a.n};
      EXPECT_EQ(to_vector<float>(segment_reduce(context, matrix, data_view, kSum)), forward);
      EXPECT_EQ(to_vector<float>(segment_reduce(context, transposed, grad_view, kSum)), backward);
    }
  }
}

TEST(Segments, SharesAndSparseGradients) {
  HostContext context(2);
  const Ids ids{5, 0, 5, 5, 2};
  const Ids segment_ids{0, 0, 0, 0, 2};
  const Floats data{1, 0, 4, 0, 0, 3};
  const Segments entries{segment_ids, ids, {}, {}, Grouping::kSortedIds, 4};
  EXPECT_EQ(to_vector<float>(segment_reduce(context, entries, data, kSqrtN)), (Floats{5, 0, 4, 0}));
  const Floats grad{8, 9, 1};
  EXPECT_EQ(to_vector<float>(segment_grad(context, entries, grad, kMean, 6)),
            (Floats{2, 0, 1, 0, 0, 6}));
  const SparseRows rows = segment_grad_rows(context, entries, grad, kSqrtN, INT32_MAX);
  EXPECT_EQ(to_vector(rows.ids), (Ids{0, 2, 5}));
  EXPECT_EQ(to_vector<float>(rows.values), (Floats{4, 1, 12}));
}

TEST(Segments, EveryReductionTakesIdsInAnyOrder) {
  HostContext context(2);
  const Ids ids{2, 0, -1, 2, 2};
  const Ids data{-3, 5, 100, 2, -6};
  const auto reduced = [&](Reduce reduce) {
    return to_vector(segment_reduce(context, by_id(ids, 3), data, reduce));
  };
  EXPECT_EQ(reduced(kSum), (Ids{5, 0, -7}));
  EXPECT_EQ(reduced(kMean), (Ids{5, 0, -2}));
  EXPECT_EQ(reduced(kMin), (Ids{5, 0, -6}));
  EXPECT_EQ(reduced(kMax), (Ids{5, 0, 2}));
  EXPECT_EQ(reduced(kProduct), (Ids{5, 1, 36}));

  const Ids one_segment(3001, 0);
  Floats factors(3001, -1);
  factors[7] = factors[2500] = 2;
  EXPECT_EQ(to_vector<float>(segment_reduce(context, by_id(one_segment, 1), factors, kProduct)),
            Floats{-4});
}

TEST(Segments, UnsortedSumDropsNegativeIdsAndRepeatsAtAnyThreadCount) {
  constexpr int64_t kEntries = 40'000;
  Ids keys = random_ids(kEntries, 12);
  Ids positions(kEntries);
  for (int64_t e = 0; e < kEntries; ++e) keys[positions[e] = e] -= 2;
  for (const int64_t width : {3, 32}) {
    Floats data = random_floats(kEntries * width);
    const auto sum_with = [&](int threads) {
      HostContext context(threads);
      return to_vector<float>(
          segment_reduce(context, by_id(keys, 10), View(data.data(), {kEntries, width}), kSum));
    };
    EXPECT_EQ(sum_with(3), added(keys, positions, Floats(kEntries, 1), data, 10, width));
    for (float& number : data) number /= 7;
    EXPECT_EQ(sum_with(1), sum_with(4));
  }
}

TEST(Segments, BadIdsAreNamed) {
  const auto sorted = [](const View& segment_ids, const View& ids) {
    return Segments{segment_ids, ids, {}, {}, Grouping::kSortedIds, 2};
  };
  HostContext context(1);
  const Floats data{1, 2};
  const Ids zero_one{0, 1};
  const Ids one_zero{1, 0};
  const Ids vast{0, int64_t{1} << 32};
  EXPECT_EQ(message_of<std::invalid_argument>(
                [&] { segment_reduce(context, sorted(one_zero, zero_one), data, kSum); }),
            "segment_reduce: segment_ids must not decrease");
  EXPECT_EQ(
      message_of<std::out_of_range>([&] { segment_reduce(context, by_id(vast, 2), data, kSum); }),
      "segment_reduce: segment_ids[1] is 4294967296, outside [0, 2)");
  EXPECT_THROW(segment_reduce(context, sorted(zero_one, vast), data, kSum), std::out_of_range);
  EXPECT_THROW(segment_grad(context, sorted(vast, zero_one), data, kMean, 2), std::out_of_range);
  EXPECT_THROW(segment_grad_rows(context, sorted(zero_one, zero_one), data, kSum, 1),
               std::out_of_range);
  EXPECT_THROW(segment_reduce(context, by_id(zero_one, int64_t{1} << 31), data, kSum),
               std::invalid_argument);
}

TEST(Unique, KeepsTheOrderOfFirstAppearance) {
  HostContext context(1);
  for (const int64_t scale : {int64_t{1}, int64_t{-3}, INT64_MAX / 500}) {
    Ids ids = random_ids(3000, 1000);
    std::map<int64_t, int64_t> seen;
    Ids values;
    Ids positions;
    for (int64_t& id : ids) {
      id = (id - 500) * scale;
      if (seen.emplace(id, length_of(values)).second) values.push_back(id);
      positions.push_back(seen[id]);
    }
    const Uniques found = unique(context, ids, DType::kInt64);
    EXPECT_EQ(to_vector(found.values), values);
    EXPECT_EQ(to_vector(found.positions), positions);
  }
  EXPECT_EQ(unique(context, Ids{}, DType::kInt32).values.size(), 0);
}

TEST(LayerNorm, MatchesTheFormula) {
  HostContext context(3);
  for (const auto [rows, width] : {std::array{0, 3}, {2, 0}, {1, 1}, {19, 7}, {600, 85}}) {
    const Floats x = random_floats(rows * width);
    const Floats grad = random_floats(rows * width, 2);
    const Floats gamma = random_floats(width, 3);
    const Floats beta = random_floats(width, 4);
    Floats y(x.size()), dx(x.size()), dgamma(width), dbeta(width);
    for (int first = 0; first < rows * width; first += width) {
      const auto mean_of = [&, count = width](const auto& term) {
        double sum = 0;
        for (int at = 0; at < count; ++at) sum += term(at);
        return sum / count;
      };
      const double mean = mean_of([&](int at) { return x[first + at]; });
      const double scale =
          1 / std::sqrt(mean_of([&](int at) { return std::pow(x[first + at] - mean, 2); }) + 0.5);
      const auto normal = [&](int at) { return (x[first + at] - mean) * scale; };
      const auto g = [&](int at) { return grad[first + at] * gamma[at]; };
      const double mean_g = mean_of(g);
      const double mean_gn = mean_of([&](int at) { return g(at) * normal(at); });
      for (int at = 0; at < width; ++at) {
        y[first + at] = normal(at) * gamma[at] + beta[at];
        dx[first + at] = scale * (g(at) - mean_g - normal(at) * mean_gn);
        dgamma[at] += grad[first + at] * normal(at);
        dbeta[at] += grad[first + at];
      }
    }
    const View input(x.data(), {rows, width});
    expect_near(layer_norm(context, input, gamma, beta, 0.5), y, 1e-5F);
    const View incoming(grad.data(), {rows, width});
    const LayerNormGrads grads = layer_norm_grad(context, incoming, input, gamma, 0.5);
    expect_near(grads.x, dx, 1e-5F);
    expect_near(grads.gamma, dgamma, 1e-3F);
    expect_near(grads.beta, dbeta, 0);
    HostContext alone(1);
    expect_near(layer_norm_grad(alone, incoming, input, gamma, 0.5).gamma,
                to_vector<float>(grads.gamma), 0);
  }
}

TEST(Interaction, MatchesPlainLoops) {
  HostContext context(3);
  for (const auto [batch, n, width] :
       {std::array{0, 2, 2}, {2, 3, 0}, {1, 1, 1}, {3, 70, 5}, {40, 27, 67}}) {
    const Floats x = random_floats(batch * n * width);
    const Ids pairs = random_ids(50, n * n);
    const Floats grad = random_floats(batch * 50, 2);
    Floats picked(grad.size()), dx(x.size());
    for (int sample = 0; sample < batch; ++sample) {
      for (int pair = 0, out = sample * 50; pair < 50; ++pair, ++out) {
        const int64_t i = (sample * n + pairs[pair] / n) * width;
        const int64_t j = (sample * n + pairs[pair] % n) * width;
        for (int at = 0; at < width; ++at) {
          picked[out] += x[i + at] * x[j + at];
          dx[i + at] += grad[out] * x[j + at];
          dx[j + at] += grad[out] * x[i + at];
        }
      }
    }
    const View input(x.data(), {batch, n, width});
    EXPECT_EQ(to_vector<float>(interaction(context, input, View(pairs))), picked);
    EXPECT_EQ(to_vector<float>(
                  interaction_grad(context, View(grad.data(), {batch, 50}), input, View(pairs))),
              dx);
    const Array all = interaction(context, input);
    for (int at = 0; at < batch * 50; ++at) {
      ASSERT_EQ(all.data<float>()[at / 50 * n * n + pairs[at % 50]], picked[at]);
    }
  }
}

}  // namespace
}  // namespace sparsel::test
