#include <array>
#include <cstdlib>
#include <filesystem>

#include "net/support/address.h"
#include "ranks.h"
#include "sparsel/net/api.h"

namespace sparsel::net {
namespace {

namespace fs = std::filesystem;

/// Runs `body` in a new process with these plugins, and the odd one's fault.
void with_plugins(const std::string& paths, const char* fault, const std::function<void()>& body) {
  run_alone([&] {
    unsetenv("ASCEND_HOME_PATH");
    setenv("HCOMM_NIC_PLUGIN_SO", paths.c_str(), 1);
    setenv("FAULT", fault, 1);
    body();
  });
}

/// The file name of each plugin in the order of loading, and its protocols or why it is skipped.
std::vector<std::string> listing() {
  const SparselNetPlugin* plugins = nullptr;
  uint32_t count = 0;
  EXPECT_EQ(SparselNetGetPlugins(&plugins, &count), HCCL_SUCCESS);
  std::vector<std::string> lines;
  for (const SparselNetPlugin& plugin : std::span(plugins, count)) {
    std::string& line = lines.emplace_back(fs::path(plugin.path).filename().string() + ":");
    for (const CommProtocol protocol : std::span(plugin.protocols, plugin.protocolCount)) {
      line += " " + std::to_string(protocol);
    }
    if (plugin.skipped != nullptr) line += std::string(" ") + plugin.skipped;
  }
  return lines;
}

HcommResult create_endpoint(CommProtocol protocol, EndpointHandle& endpoint) {
  const EndpointDesc desc = host_endpoint(protocol, *parse_ip("127.0.0.1"));
  return HcommEndpointCreate(&desc, &endpoint);
}

TEST(Loader, SkipsABadPluginWithTheReason) {
  const std::vector<std::array<const char*, 3>> cases{
      {ODD_PLUGIN, "info magic", "its info has magic 0xbad, not 0xfcf0f1f"},
      {ODD_PLUGIN, "info version", "its info has version 2, not 1"},
      {ODD_PLUGIN, "info size", "its info has size 40, less than 44"},
      {ODD_PLUGIN, "no info", "HcommNicPluginGetInfo returned NULL"},
      {ODD_PLUGIN, "protocol count", "it lists 5 protocols"},
      {ODD_PLUGIN, "protocol", "its protocol 999 is neither"},
      {PARTIAL_PLUGIN, "", "it does not export HcommNicPluginCreateChannel"},
      {"/nowhere/plugin.so", "", "No such file"},
      {"/dev/null", "", "file too short"},
  };
  for (const auto& one : cases) {
    with_plugins(one[0], one[1], [&] {
      const std::string log = stderr_of(listing);
      EXPECT_PRED2(contains, log, std::string("[NicPlugin] skipped ") + one[0]);
      EXPECT_PRED2(contains, log, one[2]);
      EXPECT_PRED2(contains, listing().back(), one[2]);
      EXPECT_EQ(listing().front(), "libsparsel_roce.so: 1 21003");
    });
  }
}

TEST(Loader, GivesEachProtocolToTheLastPlugin) {
  with_plugins(":" EXAMPLE_PLUGIN "::" ODD_PLUGIN ":", "", [] {
    EXPECT_EQ(listing(),
              (std::vector<std::string>{"libsparsel_roce.so: 21003", "libsparsel_shm.so: 21001",
                                        "libsparsel_tcp.so: 21002", "libsparsel_ub.so: 5 4 21004",
                                        "libexample_plugin.so: 1042", "libodd_plugin.so: 1 1000"}));
  });
}

TEST(Loader, TakesOnlyTheAscendFolderWhenThereIsOne) {
  const fs::path home = fs::path(testing::TempDir()) / ("sparsel-" + std::to_string(getpid()));
  fs::create_directories(home / "hcomm_plugin");
  for (const char* name : {"b.so", "a.so", "c.so.1"}) {
    fs::copy_file(ODD_PLUGIN, home / "hcomm_plugin" / name);
  }
  for (const bool exists : {true, false}) {
    with_plugins(EXAMPLE_PLUGIN, "", [&] {
      setenv("ASCEND_HOME_PATH", home.c_str(), 1);
      stderr_of(listing);
      const std::vector<std::string> lines = listing();
      ASSERT_EQ(lines.size(), exists ? 7U : 5U);
      EXPECT_PRED2(contains, lines.back(), "is ignored while ASCEND_HOME_PATH is set");
      if (!exists) return;
      EXPECT_PRED2(contains, lines[4], "a.so: its protocols went to");
      EXPECT_EQ(lines[5], "b.so: 1 1000");
    });
    fs::remove_all(home);
  }
}

TEST(Loader, RefusesABadTable) {
  const std::vector<std::tuple<const char*, HcommResult, const char*>> cases{
      {"endpoint magic", HCCL_E_PARA, "its endpoint table has magic 0xbad"},
      {"endpoint layout", HCCL_E_PARA, "has size 72: that is the older layout A"},
      {"endpoint destroy", HCCL_E_PARA, "its endpoint table has no destroy"},
      {"init", HCCL_E_DRV, "init endpoint;destroy endpoint;"},
      {"channel version", HCCL_E_INTERNAL, "its channel table has version 0"},
      {"channel layout", HCCL_E_INTERNAL, "has size 112: that is the older layout A"},
  };
  for (const auto& one : cases) {
    with_plugins(ODD_PLUGIN, std::get<0>(one), [&] {
      const std::string log = stderr_of([&] {
        EndpointHandle endpoint = nullptr;
        HcommChannelDesc desc;
        HcommChannelDescInit(&desc, 1);
        ChannelHandle channel = 0;
        HcommResult result = create_endpoint(COMM_PROTOCOL_ROCE, endpoint);
        if (result == HCCL_SUCCESS) {
          result = HcommChannelCreate(endpoint, COMM_ENGINE_CPU, &desc, 1, &channel);
        }
        EXPECT_EQ(result, std::get<1>(one));
      });
      EXPECT_PRED2(contains, log, std::get<2>(one));
    });
  }
}

TEST(Control, UpgradesDescriptorsAndUndoesAFailedBatch) {
  with_plugins(ODD_PLUGIN, "channel short", [] {
    EndpointHandle endpoint = nullptr;
    stderr_of([&] { create_endpoint(COMM_PROTOCOL_ROCE, endpoint); });
    std::array<HcommChannelDesc, 6> descs{};
    std::array<ChannelHandle, 6> channels{};
    HcommChannelDescInit(descs.data(), descs.size());
    const std::string overlong(HCOMM_CHANNEL_NAME_MAX_LEN + 1, 'n');
    for (uint32_t i = 0; i < descs.size(); ++i) {
      descs[i].header.version = std::array{1, 2, 3, 4, 4, 4}[i];
      descs[i].qos = 5;
      descs[i].channelName = i == 5 ? overlong.c_str() : "given";
    }
    descs[4].channelName = reinterpret_cast<const char*>(UINTPTR_MAX);
    const auto create = [&](uint32_t count) {
      return HcommChannelCreate(endpoint, COMM_ENGINE_CPU, descs.data(), count, channels.data());
    };
    EXPECT_EQ(stderr_of([&] { EXPECT_EQ(create(6), HCCL_E_PARA); }),
              "channel v4 qos -1 queues 1 name none;channel v4 qos 5 queues 1 name none;"
              "channel v4 qos 5 queues 1 name given;channel v4 qos 5 queues 1 name given;"
              "channel v4 qos 5 queues 1 name none;"
              "destroy channel;destroy channel;destroy channel;destroy channel;destroy channel;");
    stderr_of([&] {
      ASSERT_EQ(create(1), HCCL_SUCCESS);
      EXPECT_EQ(channels[0] >> 63, 1U);
      EXPECT_EQ(HcommChannelFence(channels[0]), HCCL_E_NOT_SUPPORT);  // It is beyond the size.
      EXPECT_EQ(HcommChannelDrainOnThread(0, channels[0]), HCCL_E_NOT_SUPPORT);
      HcommChannelDestroy(channels.data(), 1);
    });
    descs[0].header.magicWord = 0;
    EXPECT_EQ(create(1), HCCL_E_PARA);
    EXPECT_EQ(create(0), HCCL_E_PARA);
  });
}

TEST(Control, RefusesBadArguments) {
  with_plugins("", "", [] {
    EndpointHandle endpoint = nullptr;
    EXPECT_EQ(HcommEndpointCreate(nullptr, &endpoint), HCCL_E_PTR);
    EXPECT_EQ(create_endpoint(COMM_PROTOCOL_UB_MEM, endpoint), HCCL_E_NOT_SUPPORT);
    EndpointDesc desc = host_endpoint(SPARSEL_NET_PROTOCOL_TCP, *parse_ip("127.0.0.1"));
    desc.loc.locType = ENDPOINT_LOC_TYPE_DEVICE;
    EXPECT_EQ(HcommEndpointCreate(&desc, &endpoint), HCCL_E_NOT_SUPPORT);
    desc.loc.locType = ENDPOINT_LOC_TYPE_RESERVED;
    EXPECT_EQ(HcommEndpointCreate(&desc, &endpoint), HCCL_E_PARA);

    ASSERT_EQ(create_endpoint(SPARSEL_NET_PROTOCOL_TCP, endpoint), HCCL_SUCCESS);
    CommMem memory{COMM_MEM_TYPE_HOST, &desc, 0};
    HcommMemHandle handle = nullptr;
    EXPECT_EQ(HcommMemReg(endpoint, "", &memory, &handle), HCCL_E_PARA);
    EXPECT_EQ(HcommMemReg(endpoint, "", nullptr, &handle), HCCL_E_PTR);
    EXPECT_EQ(HcommMemUnreg(endpoint, &memory), HCCL_E_NOT_FOUND);
    EXPECT_EQ(HcommChannelCreate(endpoint, COMM_ENGINE_CPU, nullptr, 1, nullptr), HCCL_E_PTR);
    EXPECT_EQ(HcommEndpointDestroy(endpoint), HCCL_SUCCESS);
    EXPECT_EQ(HcommMemReg(endpoint, "", &memory, &handle), HCCL_E_NOT_FOUND);
  });
}

}  // namespace
}  // namespace sparsel::net
