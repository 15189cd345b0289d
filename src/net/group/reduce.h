// The arithmetic of reductions.
#pragma once

#include "sparsel/collectives.h"

namespace sparsel::net {

struct Reducer {
  /// Throws std::invalid_argument if the two do not go together.
  static Reducer of(DType dtype, Reduction reduction);

  std::string_view type;
  size_t element_bytes;

  /// Combines `sources` in order. `result` may be one of them. Nothing need be aligned.
  void (*apply)(std::span<const std::byte* const> sources, Output result);
};

std::string_view name_of(Reduction reduction);

}  // namespace sparsel::net
