// Why an operator refused a call, as data.
#pragma once

#include <cstdint>
#include <string>

#include "sparsel/export.h"

namespace sparsel {

/// Every std::invalid_argument and std::out_of_range that an operator throws can also be caught as
/// a Refusal. A front end can then word it in the names that its own users know.
struct SPARSEL_EXPORT Refusal {
  enum class Kind : uint8_t {
    kBadArgument,  ///< std::invalid_argument
    kBadId,        ///< std::out_of_range
  };

  /// For example "sample_neighbors: edge type 2: row[5] is -1, outside [0, 9)".
  std::string message() const;

  [[noreturn]] void raise() const;

  Kind kind = Kind::kBadArgument;
  std::string operator_name;
  /// The step or the item in which it happened, such as "edge type", and that item's number or -1.
  std::string scope;
  int64_t item = -1;
  /// Empty if no one argument is at fault.
  std::string argument;
  /// The words that follow the argument's name.
  std::string problem;
};

}  // namespace sparsel
