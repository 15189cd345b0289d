// How a kernel becomes part of the CPU back end.
#pragma once

#include "ops/backend.h"

namespace sparsel::cpu {

/// cpu_backend(), while the library loads.
Backend& growing_backend() noexcept;

/// A constant of this type, beside `Function`, makes that the CPU's kernel of `Operator`.
template <auto Operator, decltype(Operator) Function>
struct Provides {
  Provides() noexcept { growing_backend().add<Operator>(Function); }
};

}  // namespace sparsel::cpu
