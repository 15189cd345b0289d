#pragma once

#include <string>
#include <vector>

#include "sparsel/net/types.h"

namespace sparsel::net {

/// The protocols to try, the best first: those that `choice` lists by plugin name or by number, or
/// the default ones if it is empty. Throws if no plugin serves one that is listed.
std::vector<CommProtocol> preferred_protocols(const std::string& choice);

}  // namespace sparsel::net
