// Sizes that the checks and every back end derive from the arguments.
#pragma once

#include <algorithm>
#include <array>

#include "sparsel/context.h"
#include "sparsel/embedding.h"
#include "sparsel/spmm.h"

namespace sparsel {

/// A dense operand of shape [..., rows, width].
struct DenseSizes {
  explicit DenseSizes(const View& mat) : rows(mat.shape()[-2]), width(mat.shape()[-1]) {
    for (int dim = 0; dim < mat.shape().rank() - 2; ++dim) batches *= mat.shape()[dim];
  }

  int64_t batches = 1;
  int64_t rows;
  int64_t width;
};

/// The shape of `mat` with another number of rows.
inline Shape with_rows(const View& mat, int64_t rows) {
  const auto old_sizes = mat.shape().sizes();
  std::array<int64_t, Shape::kMaxRank> sizes{};
  std::copy(old_sizes.begin(), old_sizes.end(), sizes.begin());
  sizes[old_sizes.size() - 2] = rows;
  return Shape(std::span(sizes.data(), old_sizes.size()));
}

inline int64_t entry_count(const Segments& segments, const View& mat) {
  return segments.col ? segments.col->size() : mat.shape()[-2];
}

inline Shape lookup_shape(const Tables& tables, const Bags& bags, int64_t size) {
  if (bags.variable) return {size};
  if (bags.pooling == Pooling::kNone) return {bags.ids.size(), size};
  return {(bags.offsets.size() - 1) / tables.starts.size(), size};
}

inline Shape interaction_shape(const View& x, const std::optional<View>& pairs) {
  if (pairs) return {x.shape()[0], pairs->size()};
  return {x.shape()[0], x.shape()[1], x.shape()[1]};
}

/// The rows in which diagonal k of an m by n matrix has an entry.
struct Diagonal {
  Diagonal(int64_t m, int64_t n, int64_t k)
      : length(std::max<int64_t>(0, k < 0 ? std::min(m + k, n) : std::min(m, n - k))),
        first_row(k < 0 && length > 0 ? -k : 0) {}

  int64_t length;
  int64_t first_row;
};

template <class T>
Array allocate(Context& context, int64_t size) {
  return context.allocate(dtype_of<T>(), {size});
}

inline Array allocate_carried(Context& context, const Carry& carry, int64_t entries,
                              DType position_dtype = DType::kInt64) {
  if (carry.value) return context.allocate(carry.value->dtype(), {entries});
  return context.allocate(position_dtype, {carry.positions ? entries : 0});
}

/// Uninitialised working memory for a type that need not have a DType.
template <class T>
class Scratch {
 public:
  Scratch(Context& context, int64_t size)
      : bytes_(context.allocate(DType::kUInt8, {size, int64_t{sizeof(T)}})) {}

  T* data() { return bytes_.mutable_data<T>(); }
  const T* data() const { return bytes_.data<T>(); }
  T& operator[](int64_t at) { return data()[at]; }

 private:
  Array bytes_;
};

constexpr int64_t ceil_div(int64_t total, int64_t part) { return (total + part - 1) / part; }

}  // namespace sparsel
