// The operators that rearrange entries, against the standard library.
#include <gtest/gtest.h>

#include <numeric>
#include <set>
#include <utility>

#include "cases.h"

namespace sparsel::test {
namespace {

const Carry kPositions{.positions = true};

Ids gather(const Ids& from, const Ids& positions) {
  Ids gathered;
  for (const int64_t position : positions) gathered.push_back(from[position]);
  return gathered;
}

Ids stable_order(const Ids& major, const Ids& minor) {
  Ids order(major.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return major[a] != major[b] ? major[a] < major[b] : minor[a] < minor[b];
  });
  return order;
}

class Structure : public testing::Test {
 protected:
  Ids rows_of(const CsrArrays& matrix) {
    return to_vector(ptr2ind(context, matrix.rowptr, matrix.col.size()));
  }

  void check_sorting(const Ids& row, const Ids& col, int64_t m, int64_t n) {
    const Ids order = stable_order(row, col);
    const CooArrays sorted = sort_coo(context, {row, col}, {col}, m, n);
    EXPECT_EQ(to_vector(sorted.row), gather(row, order));
    EXPECT_EQ(to_vector(sorted.col), gather(col, order));
    EXPECT_EQ(to_vector(sorted.carried), gather(col, order));

    Ids ptr;
    for (int64_t at = 0; at < length_of(order); ++at) {
      if (at == 0 || row[order[at]] != row[order[at - 1]] || col[order[at]] != col[order[at - 1]])
        ptr.push_back(at);
    }
    const Groups groups = group_coo(context, {row, col}, kPositions, m, n);
    EXPECT_EQ(to_vector(groups.row), gather(row, gather(order, ptr)));
    EXPECT_EQ(to_vector(groups.col), gather(col, gather(order, ptr)));
    ptr.push_back(length_of(order));
    EXPECT_EQ(to_vector(groups.ptr), ptr);
    EXPECT_EQ(to_vector(groups.carried), order);
  }

  HostContext context{3};
};

TEST_F(Structure, IdsAndPointersConvertBothWays) {
  std::vector<Pattern> all = patterns();
  all.emplace_back(random_ids(9000, 30), 1);
  all.emplace_back(Ids{0, 3, 150'000, 0, 0, 1, 0}, 1);
  for (const Pattern& a : all) {
    EXPECT_EQ(to_vector(ind2ptr(context, a.row, a.m())), a.rowptr) << describe(a);
    EXPECT_EQ(to_vector(ptr2ind(context, a.rowptr, a.entries())), a.row) << describe(a);
  }
}

TEST_F(Structure, SurveyFindsRangesAndOrder) {
  Ids row(50'000);
  std::iota(row.begin(), row.end(), 5);
  Ids col(row.size(), 7);
  col[31'111] = -3;
  EXPECT_EQ(to_vector(survey(context, row, col)), (Ids{5, 50'004, -3, 7, 2}));
  row[1024] = row[1023];
  EXPECT_EQ(to_vector(survey(context, row, col)), (Ids{5, 50'004, -3, 7, 1}));
  row[40'001] = 1;
  EXPECT_EQ(to_vector(survey(context, row, col)), (Ids{1, 50'004, -3, 7, 0}));
}

TEST_F(Structure, FingerprintsDifferAfterAnyEditOrSwap) {
  const Ids ids{0, 0, 1, 2, 0, 0, 3};
  std::set<Ids> inputs;
  std::set<uint64_t> prints;
  for (size_t first = 0; first < ids.size(); ++first) {
    for (size_t second = 0; second < ids.size(); ++second) {
      Ids changed = ids;
      first == second ? void(++changed[first]) : std::swap(changed[first], changed[second]);
      inputs.insert(changed);
      prints.insert(fingerprint(context, changed));
    }
  }
  EXPECT_EQ(prints.size(), inputs.size());
  HostContext serial(1);
  EXPECT_EQ(fingerprint(context, random_ids(200'001, 9)),
            fingerprint(serial, random_ids(200'001, 9)));
}

TEST_F(Structure, SortsAndGroups) {
  for (const Pattern& a : patterns()) {
    check_sorting(a.row, a.col, a.m(), a.n);
    check_sorting(a.col, a.row, a.n, a.m());
  }
  for (const int64_t size : {int64_t{1}, int64_t{1} << 16, int64_t{1} << 32, INT64_MAX}) {
    check_sorting(gather(random_ids(9, size), random_ids(900, 9)), random_ids(900, size, 1), size,
                  size);
  }
}

TEST_F(Structure, SortsWhenMostEntriesShareARow) {
  Ids row = random_ids(70'000, 1 << 30);
  std::fill(row.begin() + 100, row.end(), 7);
  check_sorting(row, random_ids(70'000, 5000), 1 << 30, 5000);
}

TEST_F(Structure, CoalesceReducesDuplicates) {
  const std::vector<float> value{2, 7, 3};
  const CooArrays out = coalesce(context, {Ids{1, 0, 1}, Ids{2, 2, 2}}, value, 2, 3, Reduce::kMean);
  EXPECT_EQ(to_vector(out.row), (Ids{0, 1}));
  EXPECT_EQ(to_vector<float>(out.carried), (std::vector<float>{7, 2.5}));
  EXPECT_EQ(out.carried.shape(), Shape{2});
}

TEST_F(Structure, Transposes) {
  std::vector<Pattern> all = patterns();
  all.emplace_back(Ids{70'000, 70'000}, 4);
  for (const Pattern& a : all) {
    const Ids order = stable_order(a.col, a.row);
    const CsrArrays out = transpose(context, a.csr(), kPositions, a.n);
    EXPECT_EQ(rows_of(out), gather(a.col, order));
    EXPECT_EQ(to_vector(out.col), gather(a.row, order));
    EXPECT_EQ(to_vector(out.carried), order);
    const auto narrow =
        to_vector<int32_t>(transpose(context, a.csr(), kPositions, a.n, DType::kInt32).carried);
    EXPECT_EQ(Ids(narrow.begin(), narrow.end()), order);
  }
}

TEST_F(Structure, SelectsRows) {
  for (const Pattern& a : patterns()) {
    const Ids index = random_ids(2 * a.m(), a.m());
    Ids rows;
    Ids source;
    for (int64_t at = 0; at < length_of(index); ++at) {
      for (int64_t entry = a.rowptr[index[at]]; entry < a.rowptr[index[at] + 1]; ++entry) {
        rows.push_back(at);
        source.push_back(entry);
      }
    }
    const CsrArrays out = select_rows(context, a.csr(), kPositions, index);
    EXPECT_EQ(rows_of(out), rows);
    EXPECT_EQ(to_vector(out.col), gather(a.col, source));
    EXPECT_EQ(to_vector(out.carried), source);
  }
}

TEST_F(Structure, FiltersAndInsertsDiagonals) {
  for (const Pattern& a : patterns()) {
    for (const int64_t k : {0, 2, -3}) {
      std::vector<uint8_t> off_diagonal(a.entries());
      std::multiset<std::pair<int64_t, int64_t>> expected;
      for (int64_t entry = 0; entry < a.entries(); ++entry) {
        off_diagonal[entry] = a.col[entry] - a.row[entry] != k ? 1 : 0;
        if (off_diagonal[entry] != 0) expected.emplace(a.row[entry], a.col[entry]);
      }
      for (int64_t row = std::max<int64_t>(-k, 0); row < std::min(a.m(), a.n - k); ++row) {
        expected.emplace(row, row + k);
      }
      const CooArrays rest =
          filter_entries(context, a.coo(), {}, {off_diagonal.data(), DType::kBool, {a.entries()}});
      const Array mask = non_diag_mask(context, {rest.row, rest.col}, a.m(), a.n, k);
      const CsrArrays full = set_diag(context, a.csr(), kPositions, a.n, k);
      ASSERT_EQ(full.col.size(), expected.size());
      ASSERT_EQ(mask.size(), expected.size());
      const Ids rows = rows_of(full);
      int64_t at = 0;
      for (const auto& [row, col] : expected) {
        ASSERT_TRUE(rows[at] == row && full.col.data<int64_t>()[at] == col) << at;
        ASSERT_EQ(mask.data<bool>()[at], col - row != k);
        ASSERT_EQ(full.carried.data<int64_t>()[at] < a.entries(), col - row != k);
        ++at;
      }
    }
  }
}

}  // namespace
}  // namespace sparsel::test
