// Access to resource variables from a kernel.
#pragma once

#include <vector>

#include "abi.h"
#include "call.h"

namespace sparsel::tf {

/// Holds the locks of the variables that some inputs refer to: shared for reading, exclusive for
/// writing. They are taken in address order and each once, as TensorFlow takes them.
///
/// Nothing is copied, except before a write to memory that an earlier read still shares. No
/// variable is switched to copy-on-read mode, which would slow every later read of it.
class Variables {
 public:
  /// Throws unless each variable exists, is initialised and holds `dtype`, if one is given.
  Variables(Call& call, const std::vector<int>& inputs, Access access,
            std::optional<DType> dtype = std::nullopt);

  /// `place` counts within `inputs`. The elements are valid while the locks are held.
  View view(int place) const;
  /// Only with Access::kWrite.
  MutableView mutable_view(int place) const;

  /// Whether no two of the inputs are the same variable.
  bool distinct() const { return locks_.distinct(); }

 private:
  VariableLocks locks_;
  Access access_;
};

}  // namespace sparsel::tf
