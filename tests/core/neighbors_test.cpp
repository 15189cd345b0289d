#include "sparsel/neighbors.h"

#include <algorithm>
#include <numeric>

#include "sparsel/products.h"
#include "sparsel/softmax.h"
#include "tensor.h"

namespace sparsel::test {
namespace {

Ids ids_in(const Array& array) {
  return {array.data<int64_t>(), array.data<int64_t>() + array.size()};
}

/// Whole numbers, so that distances are exact and many tie.
struct Points {
  Points(DType dtype, int64_t count, int64_t dimensions, int highest)
      : tensor(Tensor::random(dtype, {count, dimensions}, 0, highest)), dims(dimensions) {
    for (int64_t at = 0; at < tensor.size(); ++at) numbers.push_back(tensor[at]);
  }

  double distance(int64_t left, int64_t right) const {
    double sum = 0;
    for (const double *a = &numbers[left * dims], *b = &numbers[right * dims], *end = a + dims;
         a < end; ++a, ++b) {
      sum += (*a - *b) * (*a - *b);
    }
    return sum;
  }

  Tensor tensor;
  int64_t dims;
  std::vector<double> numbers;
};

Ids by_brute_force(const Points& x, const Ids& ptr, const Search& search) {
  Ids queries;
  Ids found;
  for (size_t cloud = 0; cloud + 1 < ptr.size(); ++cloud) {
    for (int64_t query = ptr[cloud]; query < ptr[cloud + 1]; ++query) {
      Ids keys;
      for (int64_t point = ptr[cloud]; point < ptr[cloud + 1]; ++point) {
        const double distance = x.distance(query, point);
        if (distance >= search.radius * search.radius || point == query) continue;
        keys.push_back(static_cast<int64_t>(distance) << 16 | point);
      }
      const int64_t count = std::min(search.k, std::ssize(keys));
      std::partial_sort(keys.data(), keys.data() + count, keys.data() + keys.size());
      for (int64_t at = 0; at < count; ++at) found.push_back(keys[at] & 0xFFFF);
      queries.resize(found.size(), query);
    }
  }
  queries.insert(queries.end(), found.begin(), found.end());
  return queries;
}

TEST(Neighbors, AreThoseOfBruteForce) {
  const Ids ptr{0, 1, 1, 18, 350};
  HostContext context(3);
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const auto& [dims, highest] : {std::pair{2, 3}, {3, 90}, {19, 2}}) {
      const Points x(dtype, ptr.back(), dims, highest);
      const Clouds clouds{x.tensor, View(ptr)};
      for (const Search& search : {Search{7, INFINITY, true}, Search{300, 60, true}}) {
        EXPECT_EQ(ids_in(find_neighbors(context, clouds, clouds, search)),
                  by_brute_force(x, ptr, search));
      }
    }
  }
}

TEST(FarthestPoints, AreThoseOfBruteForce) {
  HostContext context(3);
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const int highest : {4, 90}) {
      const Points x(dtype, 700, 3, highest);
      std::vector<double> covered(700, INFINITY);
      Ids expected{5};
      while (expected.size() < 150) {
        for (int64_t at = 0; at < 700; ++at)
          covered[at] = std::min(covered[at], x.distance(at, expected.back()));
        covered[expected.back()] = -1;
        expected.push_back(std::ranges::max_element(covered) - covered.begin());
      }
      EXPECT_EQ(ids_in(farthest_points(context, {x.tensor}, Ids{150}, Ids{5})), expected);
    }
  }
}

TEST(SegmentProducts, CoverEveryTile) {
  HostContext context(2);
  const Ids ptr{0, 0, 9, 140};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const int64_t width : {1, 7, 85}) {
      const Tensor left = Tensor::random(dtype, {140, 3});
      const Tensor matrices = Tensor::random(dtype, {3, 3, width});
      const Tensor right = Tensor::random(dtype, {140, width});
      Tensor products(dtype, {140, width}, std::vector<double>(140 * width));
      Tensor outer(dtype, {3, 3, width}, std::vector<double>(9 * width));
      for (int64_t at = 0; at < left.size() * width; ++at) {
        const int64_t element = at / width;
        const int64_t in_rows = element / 3 * width + at % width;
        const int64_t in_matrices = ((element / 3 < 9 ? 3 : 6) + element % 3) * width + at % width;
        products.set(in_rows, products[in_rows] + left[element] * matrices[in_matrices]);
        outer.set(in_matrices, outer[in_matrices] + left[element] * right[in_rows]);
      }
      EXPECT_EQ(0, std::memcmp(segment_matmul(context, ptr, left, matrices).data(), products.data(),
                               products.bytes()));
      EXPECT_EQ(0, std::memcmp(segment_outer(context, ptr, left, right).data(), outer.data(),
                               outer.bytes()));
    }
  }
}

TEST(SoftmaxRows, SumsToOneInEachSegment) {
  HostContext context(2);
  const Ids ptr{0, 3, 3, 500};
  std::vector<int32_t> order(500);
  std::iota(order.rbegin(), order.rend(), 0);
  for (const int64_t width : {1, 4, 8, 37}) {
    const Tensor table = Tensor::random(DType::kFloat32, {500, width});
    const Array out = softmax_rows(context, ptr, order, table);
    std::vector<double> sums(2 * width);
    const auto sum_of = [&](int64_t at) -> double& {
      return sums[(at / width < 497 ? 0 : width) + at % width];
    };
    for (int64_t at = 0; at < table.size(); ++at) sum_of(at) += std::exp(table[at]);
    for (int64_t at = 0; at < table.size(); ++at) {
      ASSERT_NEAR(out.data<float>()[at] * sum_of(at) / std::exp(table[at]), 1, 1e-5);
    }
  }
}

}  // namespace
}  // namespace sparsel::test
