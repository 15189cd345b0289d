// Puts a kernel of ours in front of one of TensorFlow's, and keeps that one behind it.
//
// Ours serves only the calls that it accepts and is faster for. All others run the stock kernel, so
// every error, and every odd case that TensorFlow lets pass, stays exactly TensorFlow's.
#pragma once

#include <string>
#include <vector>

#include "call.h"

namespace sparsel::tf {

struct Override {
  /// An attribute, with the dtypes for which the operator is overridden.
  struct Types {
    const char* attribute;
    std::vector<DType> dtypes;
  };

  std::string op;
  /// Every dtype attribute, and every flag, that the stock kernel depends on.
  std::vector<Types> types;
  std::vector<const char*> flags;

  /// Gets the values of `flags`. Returns false if the stock kernel would be faster. It throws
  /// std::logic_error or a kind of it for anything that it is not sure of, having set no output.
  bool (*run)(Call&, const std::vector<bool>& flags);
};

/// Takes effect for the kernels that TensorFlow makes from now on.
void install(const Override& definition);

/// Installs those of kernels/stock.cpp.
void override_stock_kernels();

}  // namespace sparsel::tf
