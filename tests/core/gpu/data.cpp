#include "data.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "ops/random.h"
#include "ops/visit.h"

namespace sparsel::test {
namespace {

double decode(Float16 half) {
  const int exponent = half.bits >> 10 & 31;
  const int mantissa = half.bits & 1023;
  const double finite =
      std::ldexp(mantissa + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
  const double special = mantissa == 0 ? INFINITY : NAN;
  return (half.bits >> 15 != 0 ? -1 : 1) * (exponent < 31 ? finite : special);
}

double decode(BFloat16 half) { return std::bit_cast<float>(uint32_t{half.bits} << 16); }
double decode(auto number) { return static_cast<double>(number); }

template <class T>
T encode(double number) {
  [[maybe_unused]] const auto bits = std::bit_cast<uint32_t>(static_cast<float>(number));
  if constexpr (std::is_same_v<T, Float16>) {
    const uint32_t magnitude = number == 0 ? 0 : ((bits & 0x7FFFFFFF) >> 13) - (112 << 10);
    return {static_cast<uint16_t>((bits >> 16 & 0x8000) | magnitude)};
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return {static_cast<uint16_t>(bits >> 16)};
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<int64_t>(number));
  } else {
    return static_cast<T>(number);
  }
}

DType as_number(DType dtype) { return dtype == DType::kBool ? DType::kUInt8 : dtype; }

}  // namespace

Data::Data(DType type, const Shape& sizes)
    : dtype(type), shape(sizes), bytes(sizes.elements() * size_of(type)) {}

Data::Data(const Ids& ids, DType type) : Data(type, Shape{length_of(ids)}) {
  for (int64_t at = 0; at < size(); ++at) set(at, static_cast<double>(ids[at]));
}

Data Data::reshaped(const Shape& sizes) const {
  Data copy = *this;
  copy.shape = sizes;
  return copy;
}

double Data::get(int64_t at) const {
  return visit_number(as_number(dtype), [&]<class T>(T element) {
    std::memcpy(&element, &bytes[at * sizeof element], sizeof element);
    return decode(element);
  });
}

void Data::set(int64_t at, double number) {
  visit_number(as_number(dtype), [&]<class T>(T element) {
    element = encode<T>(number);
    std::memcpy(&bytes[at * sizeof element], &element, sizeof element);
  });
}

Data whole_numbers(DType dtype, const Shape& shape, uint64_t seed) {
  Data data(dtype, shape);
  const Random random(seed);
  for (int64_t at = 0; at < data.size(); ++at) data.set(at, random.below(at, 7) - 3);
  return data;
}

Data fractions(DType dtype, const Shape& shape, uint64_t seed) {
  Data data(dtype, shape);
  const Random random(seed);
  for (int64_t at = 0; at < data.size(); ++at) data.set(at, 2 - random.fraction(at));
  return data;
}

Ids skewed_lengths(int64_t count, int64_t longest) {
  Ids lengths(count);
  for (int64_t at = 0; at < count; ++at) {
    lengths[at] = std::min<int64_t>(std::pow(Random(0).fraction(at), -0.9) - 1, longest);
  }
  return lengths;
}

Ids offsets_of(const Ids& lengths) {
  Ids offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return offsets;
}

}  // namespace sparsel::test
