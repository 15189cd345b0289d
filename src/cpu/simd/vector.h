// A thin layer over the compiler's vector extensions. One lane is a plain scalar, so the same
// kernel source serves every width. Everything lives in a namespace named for the instruction set.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#ifndef SPARSEL_ISA
#define SPARSEL_ISA common
#endif

#ifndef SPARSEL_VECTOR_BYTES
#define SPARSEL_VECTOR_BYTES 16
#endif

// Kernels keep whole tiles in registers, which works only if nothing that touches them is a call.
#define SPARSEL_INLINE __attribute__((always_inline)) inline
#define SPARSEL_INLINE_LAMBDA __attribute__((always_inline))
#define SPARSEL_UNROLL _Pragma("GCC unroll 16")

namespace sparsel::cpu::SPARSEL_ISA {

inline constexpr int kVectorBytes = SPARSEL_VECTOR_BYTES;
inline constexpr int kCacheLine = 64;

template <class T, int Lanes>
struct VectorType {
  using Type __attribute__((vector_size(Lanes * sizeof(T)))) = T;
};

template <class T>
struct VectorType<T, 1> {
  using Type = T;
};

template <class T, int Lanes>
using Vector = typename VectorType<T, Lanes>::Type;

template <class To, class From>
SPARSEL_INLINE To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class V>
SPARSEL_INLINE V load_raw(const void* address) {
  V vector;
  __builtin_memcpy(&vector, address, sizeof(V));
  return vector;
}

template <class V>
SPARSEL_INLINE void store_raw(void* address, V vector) {
  __builtin_memcpy(address, &vector, sizeof(V));
}

template <int Lanes, class T>
SPARSEL_INLINE Vector<T, Lanes> broadcast(T scalar) {
  return scalar - Vector<T, Lanes>{};  // Unlike adding zero, this keeps -0, and so costs nothing.
}

/// 0, 1, 2 and so on.
template <class T, int Lanes>
SPARSEL_INLINE Vector<T, Lanes> lane_numbers() {
  T numbers[Lanes];
  for (int lane = 0; lane < Lanes; ++lane) numbers[lane] = static_cast<T>(lane);
  return load_raw<Vector<T, Lanes>>(numbers);
}

/// static_cast, lane by lane.
template <class To, int Lanes, class V>
SPARSEL_INLINE Vector<To, Lanes> convert(V vector) {
  if constexpr (Lanes == 1) {
    return static_cast<To>(vector);
  } else {
    return __builtin_convertvector(vector, Vector<To, Lanes>);
  }
}

/// Integers wrap around, as PyTorch's do, where signed C++ arithmetic would be undefined.
template <class T, int Lanes>
SPARSEL_INLINE Vector<T, Lanes> multiply_add(Vector<T, Lanes> a, Vector<T, Lanes> b,
                                             Vector<T, Lanes> c) {
  if constexpr (std::is_integral_v<T>) {
    using Unsigned = Vector<std::make_unsigned_t<T>, Lanes>;
    return bits_as<Vector<T, Lanes>>(bits_as<Unsigned>(a) * bits_as<Unsigned>(b) +
                                     bits_as<Unsigned>(c));
  } else {
    return a * b + c;
  }
}

template <class T, int Lanes>
SPARSEL_INLINE Vector<T, Lanes> add(Vector<T, Lanes> a, Vector<T, Lanes> b) {
  return multiply_add<T, Lanes>(a, broadcast<Lanes>(T{1}), b);
}

template <class V, int... Low>
SPARSEL_INLINE auto add_halves(V vector, std::integer_sequence<int, Low...> /*lanes*/) {
  return __builtin_shufflevector(vector, vector, Low...) +
         __builtin_shufflevector(vector, vector, (Low + sizeof...(Low))...);
}

template <class T, int Lanes>
SPARSEL_INLINE T sum_lanes(Vector<T, Lanes> vector) {
  if constexpr (Lanes == 1) {
    return vector;
  } else if constexpr (Lanes == 2) {
    return vector[0] + vector[1];
  } else if constexpr (Lanes == 4 && sizeof(T) == 4) {  // Half of this would be no register.
    const auto pairs = vector + __builtin_shufflevector(vector, vector, 2, 3, 2, 3);
    return pairs[0] + pairs[1];
  } else {
    return sum_lanes<T, Lanes / 2>(
        add_halves(vector, std::make_integer_sequence<int, Lanes / 2>()));
  }
}

/// The address is an integer because it may lie outside any object.
template <int Bytes>
SPARSEL_INLINE void prefetch(uintptr_t address) {
  SPARSEL_UNROLL
  for (int offset = 0; offset < Bytes; offset += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + offset));
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA
