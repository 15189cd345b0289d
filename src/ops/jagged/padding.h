// What every back end needs to pad an array.
#pragma once

#include <cstdint>

#include "sparsel/dtype.h"

namespace sparsel {

/// Eight bytes of elements with this value. Throws if an integer dtype cannot hold it.
SPARSEL_EXPORT uint64_t padding_pattern(double padding_value, DType dtype);

}  // namespace sparsel
