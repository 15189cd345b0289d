// The UB plugin on the stand-in for liburma, and how groups choose between RDMA and the next
// plugin.
#include <arpa/inet.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "net/support/address.h"
#include "net/support/error.h"
#include "ranks.h"
#include "roce/tuning.h"
#include "sparsel/net/api.h"

namespace sparsel::net {
namespace {

EndpointDesc eid_endpoint(CommProtocol protocol, const char* eid) {
  EndpointDesc desc = host_endpoint(protocol, {});
  std::memset(&desc.commAddr, 0xFF, sizeof desc.commAddr);
  desc.commAddr.type = COMM_ADDR_TYPE_EID;
  inet_pton(AF_INET6, eid, desc.commAddr.eid);
  return desc;
}

/// One end of a channel, both of whose ends are in this process.
struct End {
  explicit End(const EndpointDesc& at) : desc(at) {
    EXPECT_EQ(HcommEndpointCreate(&desc, &endpoint), HCCL_SUCCESS);
  }
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End() {
    if (channel != 0) HcommChannelDestroy(&channel, 1);
    HcommEndpointDestroy(endpoint);
  }

  HcommMemHandle enroll(std::span<uint8_t> range) const {
    const CommMem memory{COMM_MEM_TYPE_HOST, range.data(), range.size()};
    HcommMemHandle handle = nullptr;
    EXPECT_EQ(HcommMemReg(endpoint, "", &memory, &handle), HCCL_SUCCESS);
    return handle;
  }

  /// Returns the worse status. `offered` is all that either end may reach.
  int32_t connect(End& client, HcommMemHandle offered = nullptr) {
    uint32_t port = 0;
    HcommEndpointGetListenPort(endpoint, &port);
    for (End* end : {this, &client}) {
      HcommChannelDesc wishes;
      HcommChannelDescInit(&wishes, 1);
      wishes.remoteEndpoint = end == this ? client.desc : desc;
      wishes.role = end == this ? HCOMM_SOCKET_ROLE_SERVER : HCOMM_SOCKET_ROLE_CLIENT;
      wishes.port = port;
      wishes.notifyNum = 1 << 16;
      wishes.memHandles = &offered;
      wishes.memHandleNum = end == this && offered != nullptr ? 1 : 0;
      if (end == this) wishes.ubAttr.sqDepth = 1;
      EXPECT_EQ(HcommChannelCreate(end->endpoint, COMM_ENGINE_CPU, &wishes, 1, &end->channel), 0);
    }
    std::array<int32_t, 2> statuses{};
    do {
      std::this_thread::yield();
      HcommChannelGetStatus(std::array{channel, client.channel}.data(), 2, statuses.data());
    } while (std::count(statuses.begin(), statuses.end(), HCOMM_CHANNEL_STATUS_CONNECTING) > 0);
    return std::max(statuses[0], statuses[1]);
  }

  std::vector<uint8_t> bytes = std::vector<uint8_t>(1 << 16);
  EndpointDesc desc;
  EndpointHandle endpoint = nullptr;
  ChannelHandle channel = 0;
};

void with_stand_in(const char* options, const std::function<void()>& body) {
  run_alone([&] {
    setenv("URMA_STAND_IN", options, 1);
    body();
  });
}

TEST(Ub, TakesEachFormOfAnEid) {
  for (const char* options : {"leaks", "leaks,small"}) {
    for (const auto& [first, second] :
         {std::pair{"::ffff:127.0.0.2", "::127.0.0.3"}, {"::1", "::1"}}) {
      with_stand_in(options, [&, first = first, second = second] {
        End server(eid_endpoint(COMM_PROTOCOL_UBC_TP, first));
        End client(eid_endpoint(SPARSEL_NET_PROTOCOL_UB, second));
        ASSERT_EQ(server.connect(client), HCOMM_CHANNEL_STATUS_READY);
        EXPECT_EQ(HcommChannelNotifyRecord(server.channel, 65535), HCCL_SUCCESS);
        EXPECT_EQ(HcommChannelNotifyWait(client.channel, 65535, 20), HCCL_SUCCESS);
      });
    }
  }
}

TEST(Ub, SaysWhatIsInTheWay) {
  const std::vector<std::array<const char*, 3>> cases{
      {"no-driver", "::1", "liburma has no driver: urma_init gave 4096"},
      {"", "::ffff:127.9.9.9", "no UB device has the EID 127.9.9.9"},
      {"only-ctp", "::1", "udma0 offers no reliable messages over RTP"},
  };
  for (const auto& one : cases) {
    with_stand_in(one[0], [&] {
      const EndpointDesc desc = eid_endpoint(COMM_PROTOCOL_UBC_TP, one[1]);
      EndpointHandle endpoint = nullptr;
      EXPECT_EQ(HcommEndpointCreate(&desc, &endpoint), HCCL_E_UNAVAIL);
      EXPECT_PRED2(contains, SparselNetGetObstacle(desc.protocol, &desc), one[2]);
    });
  }
}

TEST(Ub, DoesNotJoinTwoKindsOfPath) {
  with_stand_in("leaks", [] {
    const std::string log = stderr_of([] {
      End server(eid_endpoint(COMM_PROTOCOL_UBC_TP, "::1"));
      End client(eid_endpoint(COMM_PROTOCOL_UB_CTP, "::1"));
      EXPECT_EQ(server.connect(client), HCOMM_CHANNEL_STATUS_FAILED);
    });
    EXPECT_EQ(log, "[NicPlugin] ub: one end of a channel uses RTP, and the other CTP\n");
  });
}

TEST(Ub, ReachesOnlyWhatWasOfferedOrImported) {
  with_stand_in("leaks", [] {
    End server(eid_endpoint(COMM_PROTOCOL_UBC_TP, "::1"));
    End client(server.desc);
    const std::span memory(server.bytes);
    std::fill(client.bytes.begin(), client.bytes.end(), 7);
    client.enroll(client.bytes);
    ASSERT_EQ(server.connect(client, server.enroll(memory.subspan(1, 1))), 0);
    const auto write = [&](size_t at) {
      const int32_t result = HcommWriteNbi(client.channel, &memory[at], client.bytes.data(), 1);
      return result == HCCL_SUCCESS ? HcommChannelFence(client.channel) : result;
    };
    EXPECT_EQ(write(0), HCCL_E_NOT_FOUND);
    EXPECT_EQ(write(1), HCCL_SUCCESS);
    constexpr size_t kRegions = 300;  // More than the stand-in lets a process hold.
    for (size_t at = 2; at < kRegions; ++at) {
      HcommMemHandle handle = server.enroll(memory.subspan(at, 1));
      ASSERT_EQ(write(at), HCCL_E_NOT_FOUND);
      void* blob = nullptr;
      uint32_t bytes = 0;
      CommMem imported{};
      HcommMemExport(server.endpoint, handle, &blob, &bytes);
      HcommMemImport(client.endpoint, blob, bytes, &imported);
      ASSERT_EQ(write(at), HCCL_SUCCESS);
      HcommMemUnimport(client.endpoint, blob, bytes);
      HcommMemUnreg(server.endpoint, handle);
    }
    EXPECT_EQ(std::count(memory.begin(), memory.end(), 7), kRegions - 1);
  });
}

/// The owner changes its memory as soon as it is notified.
bool notifications_follow_reads() {
  End server(eid_endpoint(COMM_PROTOCOL_UBC_TP, "::1"));
  End client(server.desc);
  client.enroll(client.bytes);
  EXPECT_EQ(server.connect(client, server.enroll(server.bytes)), HCOMM_CHANNEL_STATUS_READY);
  constexpr size_t kReads = 100;
  for (uint8_t round = 0; round < 50; ++round) {
    for (size_t at = 0; at < kReads; ++at) {
      HcommReadNbi(client.channel, &client.bytes[at], &server.bytes[at], 1);
    }
    HcommChannelNotifyRecord(client.channel, 0);
    EXPECT_EQ(HcommChannelNotifyWait(server.channel, 0, 20), HCCL_SUCCESS);
    std::fill_n(server.bytes.begin(), kReads, round + 1);
    EXPECT_EQ(HcommChannelFence(client.channel), HCCL_SUCCESS);
    if (std::count(client.bytes.begin(), client.bytes.begin() + kReads, round) != kReads) {
      return false;
    }
  }
  return true;
}

TEST(Ub, NotifiesAfterEarlierReads) {
  with_stand_in("leaks", [] { EXPECT_TRUE(notifications_follow_reads()); });
#ifndef __SANITIZE_THREAD__  // Which would report the planted race.
  with_stand_in("leaks,plant-fence", [] { EXPECT_FALSE(notifications_follow_reads()); });
#endif
}

void expect_sum(Group& group) {
  std::vector<float> data(100000, 1);
  group.all_reduce(bytes_of(data), DType::kFloat32, Reduction::kSum);
  EXPECT_EQ(std::count(data.begin(), data.end(), group.size()), data.size());
}

TEST(Ub, IsUsedOnlyWhenNamed) {
  run_ranks(2, [](GroupOptions& options) {
    // Were it opened, the first rank's choice would be the only one that both have.
    options.protocols = options.rank == 0 ? "ub" : "";
    EXPECT_PRED2(contains, failure_of([&] { const Group group(options); }), "no plugin joins it");
  });
}

TEST(Fallback, TakesTheNextPluginOnlyWhereOneFails) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"dead", "(a trial transfer gave error 19)"},
      {"small-mtu", "(nothing arrived in 5 s)"},
      {"no-memory", "bytes (see `ulimit -l`))"},
      {"bonded", "(cannot connect to rank 2"},
  };
  for (const auto& one : cases) {
    run_ranks(3, [&](GroupOptions& options) {
      if (options.rank == 2) setenv("URMA_STAND_IN", one.first, 1);
      options.protocols = "ub,tcp";
      const Stopwatch watch;
      std::optional<Group> group;
      const std::string log = stderr_of([&] { group.emplace(options); });
      EXPECT_LT(watch.seconds(), 20);
      for (int peer = 0; peer < 3; ++peer) {
        if (peer == options.rank) continue;
        EXPECT_EQ(group->route(peer), peer == 2 || options.rank == 2 ? "tcp" : "ub");
      }
      EXPECT_EQ(contains(log, "does not work"), options.rank == 0) << log;
      if (options.rank == 0) {
        EXPECT_PRED2(contains, log, "[NicPlugin] ub does not work between ranks 0 and 2 (");
        EXPECT_PRED2(contains, log, one.second);
        EXPECT_PRED2(contains, log, "; going on to tcp. 2 pairs of ranks change their plugin\n");
      }
      expect_sum(*group);
    });
  }
}

TEST(Fallback, ComesWellWithinTheTimeout) {
  run_ranks(2, [](GroupOptions& options) {
    setenv("URMA_STAND_IN", "small-mtu", 1);
    options.protocols = "ub";
    options.timeout = std::chrono::seconds(4);
    EXPECT_PRED2(contains, failure_of([&] { const Group group(options); }),
                 "nothing arrived in 2 s");
  });
}

TEST(Fallback, CanBeInterrupted) {
  run_ranks(2, [](GroupOptions& options) {
    setenv("URMA_STAND_IN", "small-mtu", 1);
    options.protocols = "ub";
    const Stopwatch watch;
    options.while_waiting = [&] {
      if (watch.seconds() > 1.5) throw std::domain_error("enough");
    };
    EXPECT_THROW(Group{options}, std::domain_error);
    EXPECT_LT(watch.seconds(), 10);
  });
}

TEST(Fallback, IsAnErrorOnAllRanksIfNothingIsLeft) {
  run_ranks(3, [](GroupOptions& options) {
    if (options.rank == 2) setenv("URMA_STAND_IN", "dead", 1);
    options.protocols = "ub";
    const std::string failure = failure_of([&] { const Group group(options); });
    EXPECT_PRED2(contains, failure, "ub does not work between ranks 0 and 2 (");
    EXPECT_PRED2(contains, failure, "and no other plugin joins them");
  });
}

TEST(Fallback, SaysWhyANamedPluginCannotBeOpened) {
  run_ranks(2, [](GroupOptions& options) {
    setenv("URMA_STAND_IN", "no-driver", 1);
    options.protocols = "ub,tcp";
    EXPECT_EQ(stderr_of([&] { EXPECT_EQ(Group(options).route(1 - options.rank), "tcp"); }),
              text("[NicPlugin] rank ", options.rank,
                   " goes without ub: liburma has no driver: urma_init gave 4096\n"));
  });
}

/// tests/net/soft_roce.sh sets up the fabric, and says what to expect of it.
TEST(Fabric, LeadsToTheExpectedPlugin) {
  run_ranks(2, [](GroupOptions& options) {
    const Stopwatch watch;
    Group group(options);
    EXPECT_LT(watch.seconds(), 15);
    EXPECT_STREQ(group.route(1 - group.rank()).c_str(), std::getenv("SPARSEL_TEST_ROUTE"));
    expect_sum(group);
  });
}

TEST(Tuning, ComesFromTheDescriptorThenTheEnvironmentThenNccl) {
  run_alone([] {
    HcommChannelDesc desc;
    HcommChannelDescInit(&desc, 1);
    const auto values = [&] {
      const Tuning tuning = Tuning::from_environment().for_channel(desc);
      return text(tuning.traffic_class, " ", tuning.service_level, " ", tuning.timeout, " ",
                  tuning.retries, " ", tuning.gid_index.value_or(99));
    };
    setenv("SPARSEL_IB_GID_INDEX", "-1", 1);
    EXPECT_EQ(values(), "0 0 20 7 99");
    setenv("SPARSEL_IB_TC", "0xff", 1);
    setenv("SPARSEL_IB_SL", "3", 1);
    setenv("SPARSEL_IB_TIMEOUT", "0", 1);
    setenv("SPARSEL_IB_RETRY_CNT", "2", 1);
    setenv("SPARSEL_IB_GID_INDEX", "3", 1);
    EXPECT_EQ(values(), "255 3 0 2 3");
    desc.roceAttr.tc = 132;
    desc.roceAttr.sl = 0;
    desc.roceAttr.retryInterval = 14;
    desc.roceAttr.retryCnt = 5;
    EXPECT_EQ(values(), "132 0 14 5 3");
  });
}

TEST(Tuning, ThatIsWrongOnOneRankIsAnErrorOnAll) {
  for (const char* value : {"256", "-2", "0x", "1 ", "99999999999"}) {
    run_ranks(2, [&](GroupOptions& options) {
      if (options.rank == 1) setenv("SPARSEL_IB_TC", value, 1);
      EXPECT_EQ(
          failure_of([&] { const Group group(options); }),
          text("rank 1: roce: SPARSEL_IB_TC is '", value, "', and not a number from 0 to 255"));
    });
  }
}

}  // namespace
}  // namespace sparsel::net
