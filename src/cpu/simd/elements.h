// Loads stored elements as accumulators, and stores accumulators as elements.
#pragma once

#include "cpu/simd/vector.h"
#include "ops/accumulator.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(SPARSEL_NEON)
#include <arm_neon.h>
#endif

namespace sparsel::cpu::SPARSEL_ISA {

template <int Lanes>
using Floats = Vector<float, Lanes>;
template <int Lanes>
using Words = Vector<uint32_t, Lanes>;
template <int Lanes>
using HalfWords = Vector<uint16_t, Lanes>;

template <class V>
SPARSEL_INLINE auto is_number(V floats) {
  return floats == floats;  // NOLINT(misc-redundant-expression): false only for NaN
}

template <int Lanes>
SPARSEL_INLINE Floats<Lanes> square_root(Floats<Lanes> floats) {
  if constexpr (Lanes == 1) {
    return __builtin_sqrtf(floats);
  } else {
    SPARSEL_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) floats[lane] = __builtin_sqrtf(floats[lane]);
    return floats;
  }
}

template <int Lanes>
SPARSEL_INLINE Words<Lanes> widen_bytes(const uint8_t* bytes) {
#ifdef __AVX512F__
  if constexpr (Lanes == 16) {
    return bits_as<Words<16>>(_mm512_maskz_cvtepu8_epi32(0xFFFF, load_raw<__m128i>(bytes)));
  }
#endif
#ifdef __AVX2__
  if constexpr (Lanes == 8) {
    return bits_as<Words<8>>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load_raw<int64_t>(bytes))));
  }
#endif
  if constexpr (Lanes == 4) {
    using Bytes = Vector<uint8_t, 16>;
    const auto given = bits_as<Bytes>(Words<4>{load_raw<uint32_t>(bytes)});
    const auto halves = bits_as<HalfWords<8>>(__builtin_shufflevector(
        given, Bytes{}, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
    return bits_as<Words<4>>(
        __builtin_shufflevector(halves, HalfWords<8>{}, 0, 8, 1, 9, 2, 10, 3, 11));
  }
  return convert<uint32_t, Lanes>(load_raw<Vector<uint8_t, Lanes>>(bytes));
}

/// Puts each 16-bit element in the upper half of a word. Compilers do this poorly by themselves.
template <int Lanes>
SPARSEL_INLINE Words<Lanes> to_upper_halves(HalfWords<Lanes> halves) {
#ifdef __AVX512F__
  if constexpr (Lanes == 16) {
    return bits_as<Words<16>>(_mm512_maskz_cvtepu16_epi32(0xFFFF, bits_as<__m256i>(halves))) << 16;
  }
#endif
#ifdef __AVX2__
  if constexpr (Lanes == 8) {
    constexpr Words<8> kSpread{0x01008080, 0x03028080, 0x05048080, 0x07068080,
                               0x09088080, 0x0B0A8080, 0x0D0C8080, 0x0F0E8080};
    const __m256i twice = _mm256_broadcastsi128_si256(bits_as<__m128i>(halves));
    return bits_as<Words<8>>(_mm256_shuffle_epi8(twice, bits_as<__m256i>(kSpread)));
  }
#endif
  if constexpr (Lanes == 4) {
    const auto padded = bits_as<HalfWords<8>>(Vector<uint64_t, 2>{bits_as<uint64_t>(halves), 0});
    return bits_as<Words<4>>(
        __builtin_shufflevector(HalfWords<8>{}, padded, 0, 8, 1, 9, 2, 10, 3, 11));
  }
  return convert<uint32_t, Lanes>(halves) << 16;
}

template <int Lanes>
SPARSEL_INLINE Floats<Lanes> decode(BFloat16 /*format*/, HalfWords<Lanes> halves) {
  return bits_as<Floats<Lanes>>(to_upper_halves<Lanes>(halves));
}

/// Rounds to the nearest bfloat16, ties to even, and leaves it in the upper half.
template <int Lanes>
SPARSEL_INLINE Words<Lanes> round_to_upper_halves(Floats<Lanes> floats) {
  const auto bits = bits_as<Words<Lanes>>(floats);
  const Words<Lanes> rounded = (bits + 0x7FFFU + ((bits >> 16) & 1U)) & 0xFFFF0000U;
  return is_number(floats) ? rounded : broadcast<Lanes>(0x7FC00000U);
}

template <int Lanes>
SPARSEL_INLINE HalfWords<Lanes> encode(BFloat16 /*format*/, Floats<Lanes> floats) {
  return convert<uint16_t, Lanes>(round_to_upper_halves<Lanes>(floats) >> 16);
}

template <int Lanes>
SPARSEL_INLINE Floats<Lanes> decode(Float16 /*format*/, HalfWords<Lanes> halves) {
#ifdef __AVX512F__
  if constexpr (Lanes == 16) return _mm512_maskz_cvtph_ps(0xFFFF, bits_as<__m256i>(halves));
#endif
#if defined(__AVX2__)
  if constexpr (Lanes == 8) return _mm256_cvtph_ps(bits_as<__m128i>(halves));
  if constexpr (Lanes == 4) return _mm_cvtph_ps(_mm_cvtsi64_si128(bits_as<int64_t>(halves)));
  if constexpr (Lanes == 1) return _cvtsh_ss(halves);
#elif defined(SPARSEL_NEON)
  if constexpr (Lanes == 4) return vcvt_f32_f16(bits_as<float16x4_t>(halves));
#endif
  const Words<Lanes> upper = to_upper_halves<Lanes>(halves);
  const Words<Lanes> magnitude = (upper & 0x7FFF0000U) >> 3;
  const Words<Lanes> exponent = magnitude & (31U << 23);
  const Words<Lanes> normal = magnitude + (112U << 23);  // The exponent biases are 127 and 15.
  // Read a subnormal as 1.fraction times 2^-14, then take the 1 away again.
  const auto subnormal =
      bits_as<Words<Lanes>>(bits_as<Floats<Lanes>>(normal + (1U << 23)) - 0x1p-14F);
  const Words<Lanes> finite = exponent == 0U ? subnormal : normal;
  const Words<Lanes> absolute = exponent == (31U << 23) ? magnitude | (255U << 23) : finite;
  return bits_as<Floats<Lanes>>(absolute | (upper & 0x80000000U));
}

template <int Lanes>
SPARSEL_INLINE HalfWords<Lanes> encode(Float16 /*format*/, Floats<Lanes> floats) {
  using Result [[maybe_unused]] = HalfWords<Lanes>;
#ifdef __AVX512F__
  if constexpr (Lanes == 16) return bits_as<Result>(_mm512_maskz_cvtps_ph(0xFFFF, floats, 0));
#endif
#if defined(__AVX2__)
  if constexpr (Lanes == 8) return bits_as<Result>(_mm256_cvtps_ph(floats, 0));
  if constexpr (Lanes == 4) return bits_as<Result>(_mm_cvtsi128_si64(_mm_cvtps_ph(floats, 0)));
  if constexpr (Lanes == 1)
    return Result(_mm_extract_epi16(_mm_cvtps_ph(_mm_set_ss(floats), 0), 0));
#elif defined(SPARSEL_NEON)
  if constexpr (Lanes == 4) return bits_as<Result>(vcvt_f16_f32(floats));
#endif
  const auto bits = bits_as<Words<Lanes>>(floats);
  const Words<Lanes> magnitude = bits & 0x7FFFFFFFU;
  const auto absolute = bits_as<Floats<Lanes>>(magnitude);
  const Words<Lanes> normal = (magnitude - (112U << 23) + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
  // Floats near 0.5 are as far apart as subnormals, so this addition does the rounding.
  const Words<Lanes> subnormal = bits_as<Words<Lanes>>(absolute + 0.5F) - bits_as<uint32_t>(0.5F);
  const Words<Lanes> finite = absolute < 0x1p-14F ? subnormal : normal;
  const Words<Lanes> special =
      is_number(absolute) ? broadcast<Lanes>(0x7C00U) : broadcast<Lanes>(0x7E00U);
  return convert<uint16_t, Lanes>((absolute < 0x1p16F ? finite : special) |
                                  ((bits >> 16) & 0x8000U));
}

template <int Lanes, class T>
SPARSEL_INLINE Vector<Accumulator<T>, Lanes> load(const T* elements) {
  if constexpr (kIsHalf<T>) {
    return decode<Lanes>(T{}, load_raw<HalfWords<Lanes>>(elements));
  } else {
    return convert<Accumulator<T>, Lanes>(load_raw<Vector<T, Lanes>>(elements));
  }
}

template <int Lanes, class T>
SPARSEL_INLINE void store(T* elements, Vector<Accumulator<T>, Lanes> values) {
  if constexpr (kIsHalf<T>) {
    store_raw(elements, encode<Lanes>(T{}, values));
  } else {
    store_raw(elements, convert<T, Lanes>(values));
  }
}

/// The values that storing and loading would give.
template <class T, int Lanes>
SPARSEL_INLINE Floats<Lanes> round_to(Floats<Lanes> floats) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return bits_as<Floats<Lanes>>(round_to_upper_halves<Lanes>(floats));
  } else {
    return decode<Lanes>(T{}, encode<Lanes>(T{}, floats));
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA
