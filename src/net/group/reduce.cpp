#include "net/group/reduce.h"

#include <array>
#include <cstring>

// Only 16-byte vectors: the sources come from another core or from the network, so wider ones would
// wait just as long, and ranks on different processors must get the same bits.
#include "cpu/simd/elements.h"
#include "net/support/error.h"

namespace sparsel::net {
namespace {

namespace simd = cpu::SPARSEL_ISA;

/// Integers are added and multiplied without sign, where overflow is defined.
template <class T, Reduction R>
auto working_type() {
  if constexpr (kIsHalf<T>) {
    return float{};
  } else if constexpr (std::is_integral_v<T> && R != Reduction::kMin && R != Reduction::kMax) {
    return std::make_unsigned_t<T>{};
  } else {
    return T{};
  }
}

template <Reduction R, class V>
SPARSEL_INLINE V combine(V a, V b) {
  if constexpr (R == Reduction::kSum || R == Reduction::kMean) {
    return a + b;
  } else if constexpr (R == Reduction::kProduct) {
    return a * b;
  } else if constexpr (R == Reduction::kMin) {
    return simd::is_number(b) ? (b < a ? b : a) : b;
  } else if constexpr (R == Reduction::kMax) {
    return simd::is_number(b) ? (b > a ? b : a) : b;
  } else if constexpr (R == Reduction::kAnd) {
    return a & b;
  } else if constexpr (R == Reduction::kOr) {
    return a | b;
  } else {
    return a ^ b;
  }
}

template <class T, Reduction R>
class Tiles {
  using W = decltype(working_type<T, R>());
  static constexpr int kLanes = simd::kVectorBytes / sizeof(W);
  static constexpr int kVectors = 4;
  static constexpr size_t kStride = kLanes * sizeof(T);
  static constexpr size_t kTileBytes = kVectors * kStride;
  using V = simd::Vector<W, kLanes>;
  using Tile = std::array<std::byte, kTileBytes>;

  SPARSEL_INLINE static V load(const std::byte* from) {
    if constexpr (kIsHalf<T>) {
      return simd::load<kLanes>(reinterpret_cast<const T*>(from));
    } else {
      return simd::load_raw<V>(from);
    }
  }

  SPARSEL_INLINE static void store(std::byte* to, V values, int count) {
    if constexpr (R == Reduction::kMean) values /= static_cast<W>(count);
    if constexpr (kIsHalf<T>) {
      simd::store<kLanes>(reinterpret_cast<T*>(to), values);
    } else {
      simd::store_raw(to, values);
    }
  }

  template <class SourceAt>
  SPARSEL_INLINE static void reduce_tile(const SourceAt& source_at, int count, std::byte* result) {
    V tile[kVectors];
    const std::byte* source = source_at(0);
    SPARSEL_UNROLL
    for (int i = 0; i < kVectors; ++i) tile[i] = load(source + i * kStride);
    for (int rank = 1; rank < count; ++rank) {
      source = source_at(rank);
      SPARSEL_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        tile[i] = combine<R>(tile[i], load(source + i * kStride));
      }
    }
    SPARSEL_UNROLL
    for (int i = 0; i < kVectors; ++i) store(result + i * kStride, tile[i], count);
  }

 public:
  static void apply(std::span<const std::byte* const> sources, Output result) {
    const int count = static_cast<int>(sources.size());
    const size_t whole = result.size() / kTileBytes * kTileBytes;
    for (size_t at = 0; at < whole; at += kTileBytes) {
      reduce_tile([&](int rank) { return sources[rank] + at; }, count, result.data() + at);
    }
    if (const size_t rest = result.size() - whole; rest > 0) {
      Tile padded{};
      const auto pad = [&](int rank) {
        std::memcpy(padded.data(), sources[rank] + whole, rest);
        return padded.data();
      };
      reduce_tile(pad, count, padded.data());
      std::memcpy(result.data() + whole, padded.data(), rest);
    }
  }
};

[[noreturn]] void refuse(std::string_view type, Reduction reduction) {
  throw std::invalid_argument(text("there is no ", name_of(reduction), " of ", type));
}

template <class T>
Reducer reducer(std::string_view type, Reduction reduction) {
  using enum Reduction;
  const auto with = [&](auto apply) { return Reducer{type, sizeof(T), apply}; };
  if (reduction == kSum) return with(Tiles<T, kSum>::apply);
  if (reduction == kProduct) return with(Tiles<T, kProduct>::apply);
  if (reduction == kMin) return with(Tiles<T, kMin>::apply);
  if (reduction == kMax) return with(Tiles<T, kMax>::apply);
  if constexpr (std::is_integral_v<T>) {
    if (reduction == kAnd) return with(Tiles<uint8_t, kAnd>::apply);
    if (reduction == kOr) return with(Tiles<uint8_t, kOr>::apply);
    if (reduction == kXor) return with(Tiles<uint8_t, kXor>::apply);
  } else {
    if (reduction == kMean) return with(Tiles<T, kMean>::apply);
  }
  refuse(type, reduction);
}

Reducer logical(Reduction reduction) {
  using enum Reduction;
  if (reduction == kSum) reduction = kOr;
  return reducer<uint8_t>("bool", reduction);
}

}  // namespace

Reducer Reducer::of(DType dtype, Reduction reduction) {
  switch (dtype) {
    case DType::kBool:
      return logical(reduction);
    case DType::kUInt8:
      return reducer<uint8_t>("uint8", reduction);
    case DType::kInt8:
      return reducer<int8_t>("int8", reduction);
    case DType::kInt16:
      return reducer<int16_t>("int16", reduction);
    case DType::kInt32:
      return reducer<int32_t>("int32", reduction);
    case DType::kInt64:
      return reducer<int64_t>("int64", reduction);
    case DType::kFloat16:
      return reducer<Float16>("float16", reduction);
    case DType::kBFloat16:
      return reducer<BFloat16>("bfloat16", reduction);
    case DType::kFloat32:
      return reducer<float>("float32", reduction);
    case DType::kFloat64:
      return reducer<double>("float64", reduction);
    default:
      refuse("this dtype", reduction);
  }
}

std::string_view name_of(Reduction reduction) {
  constexpr std::array kNames{"sum", "mean",        "product",    "min",
                              "max", "bitwise and", "bitwise or", "bitwise xor"};
  const auto index = static_cast<size_t>(reduction);
  return index < kNames.size() ? kNames[index] : "unknown reduction";
}

}  // namespace sparsel::net
