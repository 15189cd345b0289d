#include "net/group/protocols.h"

#include <algorithm>

#include "net/loader.h"
#include "net/support/error.h"

namespace sparsel::net {
namespace {

CommProtocol protocol_named(const std::string& name) {
  std::string known;
  for (auto plugin = plugins().rbegin(); plugin != plugins().rend(); ++plugin) {
    if (plugin->protocols.empty()) continue;
    if (name == plugin->name) return plugin->protocols.front();
    for (const CommProtocol protocol : plugin->protocols) {
      if (name == text(protocol)) return protocol;
    }
    known += text(known.empty() ? "" : ", ", plugin->title());
  }
  throw Error(HCCL_E_NOT_FOUND, "SPARSEL_NET_PROTOCOL names '", name,
              "', but the plugins are: ", known);
}

/// Huawei's own buses are left out. Its plugins for them may lack notifications, and ours for UB
/// has not run on hardware.
std::vector<CommProtocol> default_protocols() {
  const std::vector<CommProtocol> bundled{SPARSEL_NET_PROTOCOL_SHM, SPARSEL_NET_PROTOCOL_TCP,
                                          SPARSEL_NET_PROTOCOL_ROCE, SPARSEL_NET_PROTOCOL_UB};
  std::vector<CommProtocol> order{SPARSEL_NET_PROTOCOL_SHM};
  for (auto plugin = plugins().rbegin(); plugin != plugins().rend(); ++plugin) {
    const auto own = std::find_if(plugin->protocols.begin(), plugin->protocols.end(), [&](auto p) {
      return p >= COMM_PROTOCOL_CUSTOM_BASE && std::count(bundled.begin(), bundled.end(), p) == 0;
    });
    if (own != plugin->protocols.end()) order.push_back(*own);
  }
  order.insert(order.end(), {COMM_PROTOCOL_ROCE, SPARSEL_NET_PROTOCOL_TCP});
  std::erase_if(order, [](CommProtocol protocol) { return plugin_for(protocol) == nullptr; });
  return order;
}

}  // namespace

std::vector<CommProtocol> preferred_protocols(const std::string& choice) {
  std::vector<CommProtocol> order;
  for (const std::string& name : split(choice, ',')) order.push_back(protocol_named(name));
  return order.empty() ? default_protocols() : order;
}

}  // namespace sparsel::net
