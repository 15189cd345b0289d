#include "peers.h"

namespace sparsel::test {

std::vector<Contender> vendor_products(Context& /*context*/, const Segments& /*matrix*/,
                                       const View& /*mat*/, const MutableView& /*out*/) {
  return {};
}

}  // namespace sparsel::test
