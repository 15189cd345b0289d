#pragma once

#include <cstdint>

namespace sparsel {

enum class Reduce : uint8_t { kSum, kMean, kMin, kMax };

}  // namespace sparsel
