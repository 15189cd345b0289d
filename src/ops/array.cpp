#include "sparsel/array.h"

#include <algorithm>

#include "ops/errors.h"

namespace sparsel {
namespace {

struct DTypeInfo {
  std::string_view name;
  int size;
};

constexpr std::array<DTypeInfo, 10> kDTypes{{
    {"bool", 1},
    {"uint8", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
}};

}  // namespace

int size_of(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).size; }

std::string_view name_of(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).name; }

Shape::Shape(std::span<const int64_t> sizes) : rank_(static_cast<int>(sizes.size())) {
  require(sizes.size() <= kMaxRank, "at most ", kMaxRank, " dimensions work, but got ", rank_);
  int64_t signs = 0;
  bool overflows = false;
  for (int dim = 0; dim < rank_; ++dim) {
    signs |= sizes_[dim] = sizes[dim];
    overflows |= __builtin_mul_overflow(elements_, sizes[dim], &elements_);
  }
  require(signs >= 0, "shape ", *this, " has a negative size");
  require(!overflows, "shape ", *this, " is too large");
}

std::string Shape::to_string() const {
  std::string text;
  for (const int64_t size : sizes()) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

}  // namespace sparsel
