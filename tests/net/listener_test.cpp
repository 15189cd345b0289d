// Strangers at the port of a TCP endpoint that the test has made, on loopback.
#include <unistd.h>

#include <thread>

#include "common/listener.h"
#include "ranks.h"
#include "sparsel/net/api.h"

namespace sparsel::net {
namespace {

class TcpEndpoint {
 public:
  explicit TcpEndpoint(const char* ip)
      : desc(host_endpoint(SPARSEL_NET_PROTOCOL_TCP, *parse_ip(ip))) {
    EXPECT_EQ(HcommEndpointCreate(&desc, &handle_), HCCL_SUCCESS);
    EXPECT_EQ(HcommEndpointGetListenPort(handle_, &port), HCCL_SUCCESS);
  }

  ~TcpEndpoint() {
    HcommChannelDestroy(&channel, 1);
    HcommEndpointDestroy(handle_);
  }

  /// With no role: the lower address is the server.
  void open(const TcpEndpoint& peer, uint32_t server_port, uint32_t notify_count = 1) {
    HcommChannelDesc wanted;
    HcommChannelDescInit(&wanted, 1);
    wanted.remoteEndpoint = peer.desc;
    wanted.notifyNum = notify_count;
    wanted.port = server_port;
    wanted.channelName = "the job's secret";
    ASSERT_EQ(HcommChannelCreate(handle_, COMM_ENGINE_CPU, &wanted, 1, &channel), HCCL_SUCCESS);
  }

  int32_t settled_status() const {
    int32_t status = HCOMM_CHANNEL_STATUS_CONNECTING;
    while (status == HCOMM_CHANNEL_STATUS_CONNECTING) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      HcommChannelGetStatus(&channel, 1, &status);
    }
    return status;
  }

  EndpointDesc desc;
  uint32_t port = 0;
  ChannelHandle channel = 0;

 private:
  EndpointHandle handle_ = nullptr;
};

Descriptor visit(const TcpEndpoint& server) {
  Descriptor visitor(socket(AF_INET, SOCK_STREAM, 0));
  const SocketAddress address = ip_socket_address(server.desc.commAddr, server.port);
  EXPECT_EQ(connect(visitor.get(), address.get(), address.size), 0);
  return visitor;
}

bool is_dropped_after(const TcpEndpoint& server, std::span<const std::byte> bytes) {
  const Descriptor visitor = visit(server);
  send(visitor.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  char answer = 0;
  return recv(visitor.get(), &answer, 1, 0) <= 0;
}

TEST(Listener, DropsStrangersAndStillAdmitsThePeer) {
  run_alone([] {
    TcpEndpoint server("127.0.0.1");
    TcpEndpoint client("127.0.0.2");
    server.open(client, server.port);

    Greeting guess;
    guess.client = client.desc.commAddr;
    std::string_view("the job's secreT").copy(guess.name.data(), guess.name.size());
    EXPECT_TRUE(is_dropped_after(server, std::as_bytes(std::span(&guess, 1))));
    EXPECT_TRUE(is_dropped_after(server, std::vector(1 << 20, std::byte{0xFF})));
    std::vector<Descriptor> silent(200);  // More than it keeps.
    for (Descriptor& one : silent) one = visit(server);

    client.open(server, server.port);
    ASSERT_EQ(client.settled_status(), HCOMM_CHANNEL_STATUS_READY);
    ASSERT_EQ(server.settled_status(), HCOMM_CHANNEL_STATUS_READY);

    guess.name[15] = 't';  // Even the secret opens nothing once its channel is connected.
    EXPECT_TRUE(is_dropped_after(server, std::as_bytes(std::span(&guess, 1))));
    EXPECT_EQ(HcommChannelNotifyRecord(client.channel, 0), HCCL_SUCCESS);
    EXPECT_EQ(HcommChannelNotifyWait(server.channel, 0, 10), HCCL_SUCCESS);

    // The port is still free on other addresses, so it is bound to this one alone.
    const Descriptor other(socket(AF_INET, SOCK_STREAM, 0));
    const SocketAddress elsewhere = ip_socket_address(*parse_ip("127.0.0.3"), server.port);
    EXPECT_EQ(bind(other.get(), elsewhere.get(), elsewhere.size), 0);
  });
}

TEST(Listener, FailsBothEndsIfTheyDisagree) {
  run_alone([] {
    TcpEndpoint server("127.0.0.1");
    TcpEndpoint client("127.0.0.2");
    testing::internal::CaptureStderr();
    server.open(client, server.port, 1);
    client.open(server, server.port, 2);
    EXPECT_EQ(client.settled_status(), HCOMM_CHANNEL_STATUS_FAILED);
    EXPECT_EQ(server.settled_status(), HCOMM_CHANNEL_STATUS_FAILED);
    EXPECT_PRED2(contains, testing::internal::GetCapturedStderr(), "notifyNum 1 and 2");
    EXPECT_EQ(HcommChannelFence(client.channel), HCCL_E_UNAVAIL);
  });
}

}  // namespace
}  // namespace sparsel::net
