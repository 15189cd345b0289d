// The TCP plugin: the handshake's socket goes on to carry the data.
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "common/pipe_endpoint.h"

namespace sparsel::net {
namespace {

class TcpPipe final : public Pipe {
 public:
  explicit TcpPipe(Descriptor socket) : socket_(std::move(socket)) {
    const int on = 1;
    checked(setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "TCP_NODELAY");
  }

  size_t send(std::span<const iovec> parts) override {
    msghdr message{};
    message.msg_iov = const_cast<iovec*>(parts.data());
    message.msg_iovlen = parts.size();
    const ssize_t sent = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (sent < 0 && !would_block()) fail_closed();
    return std::max<ssize_t>(sent, 0);
  }

  size_t receive(std::span<std::byte> into) override {
    if (into.empty()) return 0;
    const ssize_t received = recv(socket_.get(), into.data(), into.size(), 0);
    if (received == 0 || (received < 0 && !would_block())) fail_closed();
    return std::max<ssize_t>(received, 0);
  }

  std::optional<pollfd> arm(size_t readable, bool writable) override {
    const auto events = static_cast<short>((readable > 0 ? POLLIN : 0) | (writable ? POLLOUT : 0));
    return pollfd{socket_.get(), events, 0};
  }

 private:
  Descriptor socket_;
};

class TcpEndpoint final : public PipeEndpoint {
 public:
  using PipeEndpoint::PipeEndpoint;

  std::unique_ptr<Pipe> make_pipe(Connection connection) override {
    return std::make_unique<TcpPipe>(std::move(connection.socket));
  }
};

}  // namespace

std::unique_ptr<Endpoint> make_endpoint(const EndpointDesc& desc) {
  return std::make_unique<TcpEndpoint>(desc);
}

}  // namespace sparsel::net

const HcommNicPluginInfo* HcommNicPluginGetInfo() {
  static constexpr auto kInfo = sparsel::net::plugin_info("tcp", {SPARSEL_NET_PROTOCOL_TCP});
  return &kInfo;
}

const SparselNetStreamOps* SparselNetPluginGetStreamOps() {
  static const SparselNetStreamOps kOps = sparsel::net::stream_ops(/*lends=*/false);
  return &kOps;
}
