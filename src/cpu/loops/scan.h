// The scan: running sums of integers, and from them the offsets of lengths.
#pragma once

#include <string_view>
#include <type_traits>

#include "cpu/simd/vector.h"
#include "sparsel/context.h"

namespace sparsel::cpu {

/// out[i] = start + in[0] + ... + in[i], wrapping around. Returns whether any of those is negative.
/// If none is, nor `start`, none has wrapped: from there, a sum can only wrap to a negative one.
///
/// Scans within 16-byte vectors, which every processor has. Wider ones are no faster, as shifts
/// across their halves are slow. Only two steps for each pair of vectors wait for the pair before.
template <class In, class Out>
bool scan_from(Out start, const In* in, int64_t size, Out* out) {
  using Unsigned = std::make_unsigned_t<Out>;
  constexpr int kLanes = 16 / sizeof(Out);
  using V = common::Vector<Unsigned, kLanes>;
  const auto scanned = [in](int64_t at) {
    V sums =
        common::convert<Unsigned, kLanes>(common::load_raw<common::Vector<In, kLanes>>(in + at));
    if constexpr (kLanes == 4) {
      sums += __builtin_shufflevector(V{}, sums, 3, 4, 5, 6);
      return sums + __builtin_shufflevector(V{}, sums, 2, 3, 4, 5);
    } else {
      return sums + __builtin_shufflevector(V{}, sums, 1, 2);
    }
  };
  const auto last_of = [](V sums) {
    if constexpr (kLanes == 4) {
      return __builtin_shufflevector(sums, sums, 3, 3, 3, 3);
    } else {
      return __builtin_shufflevector(sums, sums, 1, 1);
    }
  };
  V carry = common::broadcast<kLanes>(static_cast<Unsigned>(start));
  V signs{};
  int64_t at = 0;
#pragma GCC unroll 2
  for (; at + 2 * int64_t{kLanes} <= size; at += 2 * int64_t{kLanes}) {
    V first = scanned(at);
    V second = scanned(at + kLanes) + last_of(first);
    first += carry;
    second += carry;
    carry = last_of(second);
    common::store_raw(out + at, first);
    common::store_raw(out + at + kLanes, second);
    signs |= first | second;
  }
  Unsigned bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= signs[lane];
  for (Unsigned sum = carry[0]; at < size; ++at) {
    out[at] = sum += static_cast<Unsigned>(in[at]);
    bits |= sum;
  }
  return static_cast<Out>(bits) < 0;
}

/// The same from 0, on all threads, for int32 and int64.
template <class T>
bool inclusive_scan(Context& context, const T* in, int64_t size, T* out);

/// The sum of int32 or int64 lengths[begin, end). Throws for a negative one, and on overflow.
int64_t sum_lengths(std::string_view name, const View& lengths, int64_t begin, int64_t end);

/// Throws on overflow.
int64_t add_lengths(std::string_view name, int64_t sum, int64_t more);

/// A 0 and then the running sums of checked lengths, as int32 if they fit and else as int64.
Array offsets_of(Context& context, std::string_view name, const View& lengths);

}  // namespace sparsel::cpu
