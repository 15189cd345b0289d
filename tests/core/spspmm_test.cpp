#include <gtest/gtest.h>

#include <map>

#include "cases.h"

namespace sparsel::test {
namespace {

TEST(Spspmm, MatchesAMapOfAllProducts) {
  HostContext context(3);
  for (const Pattern& a : patterns()) {
    for (const int64_t n : {int64_t{5}, int64_t{20'000}, int64_t{1} << 60}) {
      const Pattern b(random_ids(a.n, 4), n);
      const Ids a_values = random_ids(a.entries(), 9);
      const Ids b_values = random_ids(b.entries(), 9);
      std::map<std::pair<int64_t, int64_t>, int64_t> products;
      for (int64_t in_a = 0; in_a < a.entries(); ++in_a) {
        for (int64_t in_b = b.rowptr[a.col[in_a]]; in_b < b.rowptr[a.col[in_a] + 1]; ++in_b) {
          products[{a.row[in_a], b.col[in_b]}] += a_values[in_a] * b_values[in_b];
        }
      }
      Ids rows;
      Ids cols;
      Ids values;
      for (const auto& [position, value] : products) {
        rows.push_back(position.first);
        cols.push_back(position.second);
        values.push_back(value);
      }
      const CsrArrays c = spspmm(context, {a.csr(), a_values}, {b.csr(), b_values}, n);
      EXPECT_EQ(to_vector(ptr2ind(context, c.rowptr, c.col.size())), rows);
      EXPECT_EQ(to_vector(c.col), cols);
      EXPECT_EQ(to_vector(c.carried), values);
      EXPECT_EQ(to_vector(spspmm(context, {a.csr()}, {b.csr()}, n).col), cols);
    }
  }
}

TEST(Spspmm, SamplesTheProductWithATranspose) {
  HostContext context(2);
  const Ids a_ptr{0, 3, 3};
  const Ids a_col{2, 0, 2};
  const Ids b_ptr{0, 2, 3};
  const Ids b_col{1, 2, 0};
  const std::vector<double> a_values{1, 2, 3};
  const std::vector<double> b_values{1000, 100, 10};
  for (const int64_t n : {int64_t{3}, int64_t{1} << 60}) {
    const Array out = spspmm_sampled(context, {Ids{0, 2, 3}, Ids{0, 1, 0}},
                                     {{a_ptr, a_col}, a_values}, {{b_ptr, b_col}, b_values}, n);
    EXPECT_EQ(to_vector<double>(out), (std::vector<double>{400, 20, 0}));
  }
}

}  // namespace
}  // namespace sparsel::test
