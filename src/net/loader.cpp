#include "net/loader.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "net/support/error.h"
#include "sparsel/net/api.h"

namespace sparsel::net {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> libraries_in(const fs::path& directory) {
  std::vector<std::string> paths;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, error)) {
    if (entry.path().extension() == ".so") paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::vector<std::string> bundled_paths() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&bundled_paths), &self);
  return libraries_in(fs::path(self.dli_fname).parent_path() / "sparsel_plugins");
}

template <class Function>
Function exported(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) throw Error(HCCL_E_NOT_FOUND, "it does not export ", name);
  return reinterpret_cast<Function>(symbol);
}

std::vector<CommProtocol> claimed_protocols(const HcommNicPluginInfo* info) {
  if (info == nullptr) throw Error(HCCL_E_PTR, "HcommNicPluginGetInfo returned NULL");
  constexpr size_t kLeastSize = offsetof(HcommNicPluginInfo, protocols) + sizeof info->protocols;
  const std::string fault = header_fault(info->header, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD,
                                         HCOMM_NIC_PLUGIN_INFO_VERSION, kLeastSize);
  if (!fault.empty()) throw Error(HCCL_E_PARA, "its info ", fault);
  if (info->protocolCount < 1 || info->protocolCount > HCOMM_NIC_PLUGIN_MAX_PROTOCOLS) {
    throw Error(HCCL_E_PARA, "it lists ", info->protocolCount, " protocols, not 1 to 4");
  }
  std::vector<CommProtocol> protocols(info->protocols, info->protocols + info->protocolCount);
  for (const CommProtocol protocol : protocols) {
    if (protocol < 0 || (protocol > COMM_PROTOCOL_UB_RTP && protocol < COMM_PROTOCOL_CUSTOM_BASE)) {
      throw Error(HCCL_E_PARA, "its protocol ", protocol, " is neither 0 to 9 nor 1000 or more");
    }
  }
  return protocols;
}

const SparselNetStreamOps* stream_ops(void* library, const std::string& path) {
  void* symbol = dlsym(library, "SparselNetPluginGetStreamOps");
  if (symbol == nullptr) return nullptr;
  const auto* ops = reinterpret_cast<decltype(&SparselNetPluginGetStreamOps)>(symbol)();
  if (ops == nullptr) return nullptr;
  std::string fault = header_fault(ops->header, SPARSEL_NET_STREAM_OPS_MAGIC_WORD,
                                   SPARSEL_NET_STREAM_OPS_VERSION, sizeof *ops);
  if (fault.empty() &&
      !(ops->create && ops->send && ops->receive && ops->arm && !ops->peek == !ops->consume)) {
    fault = "lacks an operation";
  }
  if (fault.empty()) return ops;
  log("ignoring the streams of ", path, ": their table ", fault);
  return nullptr;
}

Plugin load(const std::string& path) {
  Plugin plugin;
  plugin.path = path;
  try {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw Error(HCCL_E_OPEN_FILE_FAILURE, dlerror());
    const auto get_info =
        exported<decltype(&HcommNicPluginGetInfo)>(library, "HcommNicPluginGetInfo");
    plugin.create_endpoint =
        exported<decltype(plugin.create_endpoint)>(library, "HcommNicPluginCreateEndpoint");
    plugin.create_channel =
        exported<decltype(plugin.create_channel)>(library, "HcommNicPluginCreateChannel");
    const HcommNicPluginInfo* info = get_info();
    plugin.protocols = claimed_protocols(info);
    plugin.name = info->name == nullptr ? "" : info->name;
    plugin.streams = stream_ops(library, path);
    plugin.obstacle =
        reinterpret_cast<decltype(plugin.obstacle)>(dlsym(library, "SparselNetPluginGetObstacle"));
  } catch (const Error& error) {
    plugin.skipped = error.what();
    log("skipped ", path, ": ", plugin.skipped);
  }
  return plugin;
}

void add(std::vector<Plugin>& loaded, const std::string& path) {
  Plugin plugin = load(path);
  for (Plugin& earlier : loaded) {
    for (const CommProtocol protocol : plugin.protocols) std::erase(earlier.protocols, protocol);
    if (earlier.protocols.empty() && earlier.skipped.empty()) {
      earlier.skipped = text("its protocols went to ", path, ", which was loaded later");
    }
  }
  loaded.push_back(std::move(plugin));
}

std::vector<Plugin> load_all() {
  std::vector<Plugin> loaded;
  for (const std::string& path : bundled_paths()) add(loaded, path);

  const std::string home = setting("ASCEND_HOME_PATH");
  if (!home.empty()) {
    for (const std::string& path : libraries_in(fs::path(home) / "hcomm_plugin")) add(loaded, path);
  }
  for (const std::string& path : split(setting("HCOMM_NIC_PLUGIN_SO"), ':')) {
    if (home.empty()) {
      add(loaded, path);
    } else {
      Plugin& ignored = loaded.emplace_back();
      ignored.path = path;
      ignored.skipped = "HCOMM_NIC_PLUGIN_SO is ignored while ASCEND_HOME_PATH is set";
      log("skipped ", path, ": ", ignored.skipped);
    }
  }
  return loaded;
}

std::vector<SparselNetPlugin> describe_all() {
  std::vector<SparselNetPlugin> described;
  for (const Plugin& plugin : plugins()) {
    described.push_back({plugin.path.c_str(), plugin.name.c_str(),
                         plugin.skipped.empty() ? nullptr : plugin.skipped.c_str(),
                         static_cast<uint32_t>(plugin.protocols.size()), plugin.protocols.data()});
  }
  return described;
}

std::string hexadecimal(uint32_t number) {
  std::ostringstream digits;
  digits << std::showbase << std::hex << number;
  return digits.str();
}

}  // namespace

const std::vector<Plugin>& plugins() {
  static const auto* const kPlugins = new std::vector(load_all());  // Threads may outlive main.
  return *kPlugins;
}

const Plugin* plugin_for(CommProtocol protocol) {
  for (const Plugin& plugin : plugins()) {
    if (std::count(plugin.protocols.begin(), plugin.protocols.end(), protocol) > 0) return &plugin;
  }
  return nullptr;
}

std::string header_fault(const CommAbiHeader& header, uint32_t magic, uint32_t version,
                         size_t least_size) {
  if (header.magicWord != magic) {
    return text("has magic ", hexadecimal(header.magicWord), ", not ", hexadecimal(magic));
  }
  if (header.version != version) return text("has version ", header.version, ", not ", version);
  if (header.size < least_size) return text("has size ", header.size, ", less than ", least_size);
  return "";
}

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::vector<std::string> split(const std::string& list, char separator) {
  std::vector<std::string> entries;
  std::istringstream stream(list);
  for (std::string entry; std::getline(stream, entry, separator);) {
    if (!entry.empty()) entries.push_back(entry);
  }
  return entries;
}

}  // namespace sparsel::net

HcommResult SparselNetGetPlugins(const SparselNetPlugin** plugins, uint32_t* count) {
  using namespace sparsel::net;
  return guarded([&] {
    require_pointers(plugins, count);
    static const std::vector<SparselNetPlugin> kDescribed = describe_all();
    *plugins = kDescribed.data();
    *count = kDescribed.size();
  });
}

const char* SparselNetGetObstacle(CommProtocol protocol, const EndpointDesc* desc) {
  const char* obstacle = nullptr;
  sparsel::net::guarded([&] {
    const auto* plugin = sparsel::net::plugin_for(protocol);
    if (plugin != nullptr && plugin->obstacle != nullptr) obstacle = plugin->obstacle(desc);
  });
  return obstacle;
}
