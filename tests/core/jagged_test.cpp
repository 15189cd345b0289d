// The operators behind FBGEMM's. Sizes reach what four threads share, and runs of every length
// stand at the ends of buffers, where a stride that overshoots would show under a sanitizer.
#include <gtest/gtest.h>

#include <numeric>
#include <stdexcept>
#include <tuple>

#include "cases.h"
#include "ops/backend.h"

namespace sparsel::test {
namespace {

struct Jagged {
  explicit Jagged(Ids given) : lengths(std::move(given)), offsets(lengths.size() + 1) {
    std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
    values = random_ids(offsets.back(), 1000, 1);
  }

  int64_t bags() const { return length_of(lengths); }

  /// The values of these bags.
  Ids take(const Ids& picks) const {
    Ids taken;
    for (const int64_t bag : picks) {
      taken.insert(taken.end(), values.begin() + offsets[bag], values.begin() + offsets[bag + 1]);
    }
    return taken;
  }

  Ids lengths;
  Ids offsets;
  Ids values;
};

/// Each has an even number of bags.
const std::vector<Jagged>& batches() {
  static const std::vector<Jagged> kBatches{
      Jagged({}),
      Jagged({0, 0}),
      Jagged({3, 0, 70, 1, 8, 9}),
      Jagged({1, 40'000, 0, 2}),
      Jagged(Ids(20'000, 1)),
      Jagged(random_ids(20'000, 2)),
      Jagged(random_ids(9000, 20)),
  };
  return kBatches;
}

template <class T>
std::vector<T> as(const Ids& ids) {
  return {ids.begin(), ids.end()};
}

Ids shuffled(int64_t size) {
  Ids ids(size);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::shuffle(ids, std::mt19937(size));
  return ids;
}

class JaggedOperators : public testing::Test {
 protected:
  HostContext context{4};
};

TEST_F(JaggedOperators, SumsRunAndSegment) {
  for (const Jagged& a : batches()) {
    EXPECT_EQ(to_vector(cumsum(context, a.lengths, Scan::kComplete)), a.offsets);
    EXPECT_EQ(to_vector<int32_t>(cumsum(context, as<int32_t>(a.lengths), Scan::kExclusive)),
              as<int32_t>(Ids(a.offsets.begin(), a.offsets.end() - 1)));
    EXPECT_EQ(to_vector(segment_sum_csr(context, 1, a.offsets, Ids(a.values.size(), 1))),
              a.lengths);
    const std::vector<float> halves(2 * a.values.size(), 0.5F);
    EXPECT_EQ(to_vector<float>(segment_sum_csr(context, 2, a.offsets, halves)),
              as<float>(a.lengths));
  }
}

TEST_F(JaggedOperators, ASumThatOverflowsIsRefused) {
  Ids steps(300'000, -1);
  steps[200'000] = INT64_MIN + 200'000;
  EXPECT_EQ(message_of<std::invalid_argument>([&] { cumsum(context, steps, Scan::kInclusive); }),
            "cumsum: t_in[200001] is -1, which makes the running sum overflow its dtype");
  EXPECT_EQ(message_of<std::invalid_argument>(
                [&] { segment_sum_csr(context, 1, Ids{0, 0, 300'000}, steps); }),
            "segment_sum_csr: the sum of segment 1 overflows the dtype of values");
}

TEST_F(JaggedOperators, BagsMoveWithTheirWeights) {
  for (const Jagged& a : batches()) {
    const auto weights = as<int16_t>(a.values);
    const auto expect = [&](const JaggedArrays& bags, const Ids& picks) {
      EXPECT_EQ(to_vector(bags.values), a.take(picks));
      EXPECT_EQ(to_vector<int16_t>(*bags.weights), as<int16_t>(a.take(picks)));
      Ids lengths;
      for (const int64_t bag : picks) lengths.push_back(a.lengths[bag]);
      EXPECT_EQ(to_vector(bags.lengths), lengths);
    };
    const Ids picks = shuffled(a.bags());
    expect(permute_1d_sparse_data(context, picks, a.lengths, a.values, weights), picks);

    const int64_t batch = a.bags() / 2;
    Ids features(3 * batch);
    for (int64_t at = 0; at < 3 * batch; ++at) features[at] = (at + batch) % a.bags();
    expect(permute_2d_sparse_data(context, Ids{1, 0, 1}, {a.lengths.data(), {2, batch}}, a.values,
                                  weights),
           features);

    const Ids indices = shuffled(batch);
    Ids keyed = indices;
    for (const int64_t index : indices) keyed.push_back(batch + index);
    expect(keyed_jagged_index_select_dim1(context, a.values, a.lengths, a.offsets, indices, batch,
                                          weights),
           keyed);
  }
}

TEST_F(JaggedOperators, RangesCountThroughSegments) {
  for (Jagged a : batches()) {
    const int64_t total = a.offsets.back();
    const Ids picks = shuffled(a.bags());
    Ids places;
    Ids new_offsets{0};
    for (int64_t bag = 0; bag < a.bags(); ++bag) {
      for (int64_t place = 0; place < a.lengths[bag]; ++place) places.push_back(place);
      new_offsets.push_back(new_offsets.back() + a.lengths[picks[bag]]);
    }
    EXPECT_EQ(to_vector<int32_t>(offsets_range(context, as<int32_t>(a.offsets), total)),
              as<int32_t>(places));
    Ids slots(total, -1);
    init_address_lookup(context, slots, a.offsets, a.lengths);
    EXPECT_EQ(slots, places);
    std::iota(a.values.begin(), a.values.end(), 0);
    EXPECT_EQ(to_vector(expand_into_jagged_permute(context, picks, a.offsets, new_offsets, total)),
              a.take(picks));
  }
}

TEST_F(JaggedOperators, InvertingTwiceGivesThePermutation) {
  for (const int64_t size : {0, 7, 8, 100'003}) {
    const Ids permute = shuffled(size);
    const Array inverse = invert_permute(context, permute);
    EXPECT_EQ(to_vector(invert_permute(context, inverse)), permute);
    EXPECT_TRUE(size == 0 || inverse.data<int64_t>()[permute.back()] == size - 1);
  }
}

TEST_F(JaggedOperators, ColumnBlocksMoveInEveryRow) {
  const Jagged& row = batches()[2];
  const Ids permute = shuffled(row.bags());
  const int64_t rows = 1000;
  Ids matrix;
  Ids expected;
  for (int64_t at = 0; at < rows; ++at) {
    for (const int64_t value : row.values) matrix.push_back(value + at);
    for (const int64_t value : row.take(permute)) expected.push_back(value + at);
  }
  const View pooled(matrix.data(), {rows, row.offsets.back()});
  EXPECT_EQ(to_vector(permute_pooled_embs(context, pooled, row.offsets, permute)), expected);
}

TEST_F(JaggedOperators, PaddingKeepsTheHeadOfEachBag) {
  for (const Jagged& a : batches()) {
    for (const int64_t length : {0, 1, 11}) {
      Ids padded(a.bags() * length, 7);
      Ids heads(a.values.size());
      for (int64_t bag = 0; bag < a.bags(); ++bag) {
        for (int64_t at = 0; at < std::min(length, a.lengths[bag]); ++at) {
          padded[bag * length + at] = heads[a.offsets[bag] + at] = a.values[a.offsets[bag] + at];
        }
      }
      const std::vector<View> level{a.offsets};
      const Array dense =
          jagged_to_padded_dense(context, as<int16_t>(a.values), level, Ids{length}, 7);
      EXPECT_EQ(to_vector<int16_t>(dense), as<int16_t>(padded));
      EXPECT_EQ(to_vector<int16_t>(dense_to_jagged(context, dense, level)), as<int16_t>(heads));
    }
  }
}

TEST_F(JaggedOperators, PaddingFollowsNestedLevels) {
  const Ids outer{0, 3, 3, 4};
  const Ids inner{1, 2, 5, 6, 7};
  const std::vector<View> levels{outer, inner};
  const Array dense =
      jagged_to_padded_dense(context, Ids{9, 1, 2, 3, 4, 5, 6}, levels, Ids{2, 2}, -1);
  EXPECT_EQ(to_vector(dense), (Ids{1, -1, 2, 3, -1, -1, -1, -1, 6, -1, -1, -1}));
  EXPECT_EQ(to_vector(dense_to_jagged(context, dense, levels, 8)), (Ids{0, 1, 2, 3, 0, 0, 6, 0}));
}

TEST_F(JaggedOperators, BucketsAreAStableSort) {
  const Ids sizes{300, 300};
  const Ids boundaries{0, 300, 600, 900};
  for (const Jagged& a : batches()) {
    std::vector<std::tuple<int64_t, int64_t, int64_t>> records;  // Bucket, position, new id.
    Ids lengths(3 * a.bags());
    for (int64_t bag = 0; bag < a.bags(); ++bag) {
      for (int64_t at = a.offsets[bag]; at < a.offsets[bag + 1]; ++at) {
        const int64_t id = a.values[at];
        records.emplace_back(id < 900 ? id / 300 : id % 3, at, id < 900 ? id % 300 : id / 3);
        ++lengths[std::get<0>(records.back()) * a.bags() + bag];
      }
    }
    std::ranges::sort(records);
    Ids new_ids;
    Ids slots(records.size());
    for (const auto& [bucket, at, new_id] : records) {
      slots[at] = length_of(new_ids);
      new_ids.push_back(new_id);
    }
    for (const auto& cuts : {std::vector<View>{}, std::vector<View>(2, boundaries)}) {
      const Buckets buckets = block_bucketize_sparse_features(
          context, {a.lengths, a.values, a.values}, {sizes, 3, std::nullopt, cuts}, true, true);
      EXPECT_EQ(to_vector(buckets.lengths), lengths);
      EXPECT_EQ(to_vector(buckets.indices), new_ids);
      EXPECT_EQ(to_vector(*buckets.slots), slots);
    }
  }
}

TEST_F(JaggedOperators, RepairCountsFaultsAndNamesTheFirst) {
  Jagged a(Ids(200'000, 1));
  const Ids rows{1000, 1000};
  EXPECT_EQ(bounds_check_indices(context, rows, a.values, a.offsets, false).count, 0);
  a.values[5] = -1;
  a.values[70'000] = INT64_MIN;
  a.values[199'999] = INT64_MAX;
  EXPECT_THROW(bounds_check_indices(context, rows, a.values, a.offsets, false), std::out_of_range);
  const BoundsFaults faults = bounds_check_indices(context, rows, a.values, a.offsets, true);
  EXPECT_EQ(faults.count, 2);
  EXPECT_EQ(faults.first, "indices[70000] is -9223372036854775808, outside [0, 1000)");
  EXPECT_EQ((Ids{a.values[5], a.values[70'000], a.values[199'999]}), (Ids{-1, 0, 0}));

  Ids offsets{INT64_MIN, 2, 1, INT64_MAX, 0};
  Ids ids{0, 0, 0};
  EXPECT_EQ(bounds_check_indices(context, rows, ids, offsets, true).count, 4);
  EXPECT_EQ(offsets, (Ids{0, 2, 2, 3, 3}));
}

TEST_F(JaggedOperators, OneBadNumberAnywhereIsRefused) {
  const Jagged& a = batches().back();
  const Ids picks = shuffled(a.bags());
  const int64_t total = a.offsets.back();
  for (const int64_t bad : {int64_t{-1}, int64_t{1} << 40, INT64_MIN, INT64_MAX}) {
    for (const int64_t at : {int64_t{0}, a.bags() / 2, a.bags() - 1}) {
      const auto spoiled = [&](Ids ids) {
        ids[at] = bad;
        return ids;
      };
      const Ids lengths = spoiled(a.lengths);
      const Ids offsets = spoiled(a.offsets);
      const Ids ids = spoiled(picks);
      const std::vector<View> level{offsets};
      Ids slots(total);
      const std::vector<std::function<void()>> calls{
          [&] { permute_1d_sparse_data(context, ids, a.lengths, a.values); },
          [&] { permute_1d_sparse_data(context, picks, lengths, a.values); },
          [&] { permute_2d_sparse_data(context, Ids{1}, lengths, a.values, {}, {}, a.bags() / 2); },
          [&] { keyed_jagged_index_select_dim1(context, a.values, a.lengths, offsets, Ids{0}, 2); },
          [&] { keyed_jagged_index_select_dim1(context, a.values, lengths, a.offsets, Ids{0}, 2); },
          [&] { permute_pooled_embs(context, {a.values.data(), {1, total}}, offsets, picks); },
          [&] { permute_pooled_embs(context, {a.values.data(), {1, total}}, a.offsets, ids); },
          [&] { invert_permute(context, ids); },
          [&] { offsets_range(context, offsets, total); },
          [&] { expand_into_jagged_permute(context, ids, a.offsets, a.offsets, total); },
          [&] { expand_into_jagged_permute(context, picks, offsets, a.offsets, total); },
          [&] { expand_into_jagged_permute(context, picks, a.offsets, offsets, total); },
          [&] { init_address_lookup(context, slots, offsets, a.lengths); },
          [&] { segment_sum_csr(context, 1, offsets, a.values); },
          [&] { segment_sum_csr(context, bad, a.offsets, a.values); },
          [&] { jagged_to_padded_dense(context, a.values, level, Ids{1}); },
          [&] { dense_to_jagged(context, {a.values.data(), {a.bags(), 1}}, level); },
          [&] { block_bucketize_sparse_features(context, {lengths, a.values}, {Ids{5}, 2}); },
          [&] { block_bucketize_sparse_features(context, {a.lengths, a.values}, {Ids{5}, bad}); },
      };
      for (size_t call = 0; call < calls.size(); ++call) {
        EXPECT_THROW(calls[call](), std::logic_error) << call << ": " << bad << " at " << at;
      }
    }
  }
}

TEST(JaggedErrors, ABackEndWithoutTheKernelSaysSo) {
  static constexpr Backend kEmpty(Backend::Memory::kHost);
  struct EmptyContext : Context {
    EmptyContext() : Context(kEmpty) {}
    Array allocate(DType /*dtype*/, const Shape& /*shape*/) override { throw std::bad_alloc(); }
  } context;
  EXPECT_EQ(message_of<std::invalid_argument>([&] { invert_permute(context, Ids{0}); }),
            "invert_permute: this context's back end has no kernel for it; use one for the CPU");
}

}  // namespace
}  // namespace sparsel::test
