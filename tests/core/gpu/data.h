// Arrays of any dtype in host memory, and seeded ways to fill them.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "../cases.h"

namespace sparsel::test {

inline constexpr std::array kIndexTypes{DType::kInt64, DType::kInt32};
inline constexpr std::array kRowTypes{DType::kFloat32, DType::kFloat16, DType::kBFloat16};
inline constexpr std::array kFloatTypes{DType::kFloat32, DType::kFloat16, DType::kBFloat16,
                                        DType::kFloat64};

struct Data {
  /// Zeros.
  Data(DType type, const Shape& sizes);
  Data(const Ids& ids, DType type = DType::kInt64);

  int64_t size() const { return shape.elements(); }
  bool is_float() const { return dtype >= DType::kFloat16; }
  Data reshaped(const Shape& sizes) const;

  double get(int64_t at) const;
  /// Rounds toward zero. A float16 must be zero or normal.
  void set(int64_t at, double number);

  DType dtype;
  Shape shape;
  std::vector<std::byte> bytes;
};

/// So small that sums of them are exact, in whatever order.
Data whole_numbers(DType dtype, const Shape& shape, uint64_t seed = 0);

/// In [1, 2).
Data fractions(DType dtype, const Shape& shape, uint64_t seed = 0);

/// Mostly short, and a few very long.
Ids skewed_lengths(int64_t count, int64_t longest);

Ids offsets_of(const Ids& lengths);

}  // namespace sparsel::test
