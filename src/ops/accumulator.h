#pragma once

#include <type_traits>

#include "sparsel/dtype.h"

namespace sparsel {

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// The type in which T is multiplied and summed.
template <class T>
using Accumulator =
    std::conditional_t<kIsHalf<T>, float, std::conditional_t<std::is_integral_v<T>, int64_t, T>>;

}  // namespace sparsel
