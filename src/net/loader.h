// Finds, loads and validates plugins, by HCOMM's rules.
#pragma once

#include <string>
#include <vector>

#include "sparsel/net/plugin.h"
#include "sparsel/net/stream.h"

namespace sparsel::net {

struct Plugin {
  std::string path;
  std::string name;
  std::string skipped;                  ///< Why it is not in use. Empty if it is.
  std::vector<CommProtocol> protocols;  ///< Those that no later plugin took.
  decltype(&HcommNicPluginCreateEndpoint) create_endpoint = nullptr;
  decltype(&HcommNicPluginCreateChannel) create_channel = nullptr;
  const SparselNetStreamOps* streams = nullptr;
  decltype(&SparselNetPluginGetObstacle) obstacle = nullptr;

  const std::string& title() const { return name.empty() ? path : name; }
};

/// The bundled plugins, then those that the environment names. The first call loads them for good.
const std::vector<Plugin>& plugins();

const Plugin* plugin_for(CommProtocol protocol);

/// What is wrong with a structure's header. Empty if nothing is.
std::string header_fault(const CommAbiHeader& header, uint32_t magic, uint32_t version,
                         size_t least_size);

/// An environment variable. Empty if it is not set.
std::string setting(const char* name);

std::vector<std::string> split(const std::string& list, char separator);

}  // namespace sparsel::net
