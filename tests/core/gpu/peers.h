#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sparsel/spmm.h"

namespace sparsel::test {

struct Contender {
  std::string name;
  std::function<void()> run;
};

/// Each algorithm of the vendor's own that fills `out` with this float32 product, with all done
/// that can be done ahead. The indices are int32.
std::vector<Contender> vendor_products(Context& context, const Segments& matrix, const View& mat,
                                       const MutableView& out);

}  // namespace sparsel::test
