#include "common/session.h"

#include <algorithm>
#include <cstring>

#include "net/support/pipe.h"

namespace sparsel::net {
namespace {

using namespace std::chrono_literals;

constexpr uint16_t kDefaultPort = 60001;
constexpr auto kTimeToMeet = 120s;

/// The server's answer to a greeting that it expected.
constexpr uint64_t kWelcome = ~Greeting::kMagic;

bool is_server(HcommSocketRole role, const CommAddr& own, const CommAddr& remote) {
  if (role == HCOMM_SOCKET_ROLE_SERVER || role == HCOMM_SOCKET_ROLE_CLIENT) {
    return role == HCOMM_SOCKET_ROLE_SERVER;
  }
  const int order = std::memcmp(own.raws, remote.raws, sizeof own.raws);
  if (order == 0) throw Error(HCCL_E_PARA, "two endpoints with one address need roles");
  return order < 0;
}

}  // namespace

Session::Session(Endpoint& endpoint, const HcommChannelDesc& desc, bool is_stream)
    : terms_{HcommNicPluginGetInfo()->protocols[0], desc.notifyNum, is_stream} {
  const CommAddr remote = canonical(desc.remoteEndpoint.commAddr);
  const uint16_t port = desc.port == 0 ? kDefaultPort : desc.port;
  // All ones is unset, and not every loader turns that into null.
  if (desc.channelName != nullptr && reinterpret_cast<uintptr_t>(desc.channelName) != UINTPTR_MAX) {
    std::strncpy(greeting_.name.data(), desc.channelName, HCOMM_CHANNEL_NAME_MAX_LEN);
  }
  if (is_server(desc.role, endpoint.address(), remote)) {
    greeting_.client = remote;
    appointment_ = endpoint.listen(port)->expect(greeting_);
  } else {
    greeting_.client = endpoint.address();
    server_ = endpoint.locate(remote, port);
  }
}

Session::~Session() {
  stop_.set();
  if (thread_.joinable()) thread_.join();
}

void Session::start(std::function<void(Connection)> open,
                    std::function<void(const Event& stop)> serve) {
  thread_ = std::thread([this, open = std::move(open), serve = std::move(serve)] {
    const HcommResult result = guarded([&] {
      const Deadline deadline = Clock::now() + kTimeToMeet;
      Connection connection = appointment_ ? accept(deadline) : connect(deadline);
      check(connection.trade(terms_));
      open(std::move(connection));
    });
    status_ = result == HCCL_SUCCESS     ? HCOMM_CHANNEL_STATUS_READY
              : result == HCCL_E_TIMEOUT ? HCOMM_CHANNEL_STATUS_TIMEOUT
                                         : HCOMM_CHANNEL_STATUS_FAILED;
    if (result == HCCL_SUCCESS) serve(stop_);
  });
}

Connection Session::accept(Deadline deadline) {
  Connection connection{{}, true, &stop_, deadline};
  connection.wait(appointment_->arrived.readable());
  {
    const std::lock_guard lock(appointment_->mutex);
    connection.socket = std::move(appointment_->socket);
  }
  connection.send(std::as_bytes(std::span(&kWelcome, 1)));
  return connection;
}

/// Tries again while nobody listens or the server hangs up, as it does until it has the channel.
Connection Session::connect(Deadline deadline) {
  for (auto pause = 1ms;; pause = std::min(2 * pause, 50ms)) {
    Connection connection{open_socket(server_.storage.ss_family), false, &stop_, deadline};
    try {
      if (::connect(connection.socket.get(), server_.get(), server_.size) != 0) {
        if (errno != EINPROGRESS) fail_closed();
        connection.wait(connection.socket.writable());
      }
      connection.send(std::as_bytes(std::span(&greeting_, 1)));
      uint64_t answer = 0;
      connection.receive(std::as_writable_bytes(std::span(&answer, 1)));
      if (answer == kWelcome) return connection;
    } catch (const Error& error) {
      if (error.result() != HCCL_E_NETWORK) throw;
    }
    std::array waits{stop_.readable()};
    if (wait_for_any(waits, Clock::now() + pause)) throw Error(HCCL_E_UNAVAIL, "destroyed");
    if (Clock::now() >= deadline) throw Error(HCCL_E_TIMEOUT, "the peer did not answer");
  }
}

void Session::check(const Terms& theirs) const {
  if (theirs == terms_) return;
  log("the two ends of a channel disagree: protocol ", terms_.protocol, " and ", theirs.protocol,
      ", notifyNum ", terms_.notify_count, " and ", theirs.notify_count);
  throw Error(HCCL_E_PARA, "the two ends disagree");
}

}  // namespace sparsel::net
