// sparsel-conformance PLUGIN [ADDRESS [ADDRESS]]: runs each check in two new processes that load
// the plugin.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "net/conformance/side.h"
#include "net/support/address.h"
#include "net/support/error.h"

namespace sparsel::net::conformance {
namespace {

constexpr unsigned kSecondsForACheck = 90;

/// The one that the loader was given, which it loads last.
const SparselNetPlugin& plugin_under_test() {
  const SparselNetPlugin* plugins = nullptr;
  uint32_t count = 0;
  expect_success(SparselNetGetPlugins(&plugins, &count), "loading");
  const SparselNetPlugin& plugin = plugins[count - 1];
  if (plugin.skipped != nullptr) fail(plugin.skipped);
  return plugin;
}

using Addresses = std::array<CommAddr, 2>;

/// The first, unless SPARSEL_NET_PROTOCOL gives the number of another.
CommProtocol protocol_under_test() {
  const SparselNetPlugin& plugin = plugin_under_test();
  const char* chosen = std::getenv("SPARSEL_NET_PROTOCOL");
  for (const CommProtocol protocol : std::span(plugin.protocols, plugin.protocolCount)) {
    if (chosen != nullptr && text(protocol) == chosen) return protocol;
  }
  return plugin.protocols[0];
}

void loads(const Addresses& addresses) {
  const SparselNetPlugin& plugin = plugin_under_test();
  expect(*std::max_element(plugin.protocols, plugin.protocols + plugin.protocolCount) >=
             COMM_PROTOCOL_CUSTOM_BASE,
         "it lists a protocol from 1000 on, so that loaders of layout A refuse it");
  for (const CommAddr& address : addresses) {
    const EndpointDesc desc = host_endpoint(protocol_under_test(), address);
    if (const char* obstacle = SparselNetGetObstacle(desc.protocol, &desc)) fail(obstacle);
  }
}

template <class Body>
pid_t start(const Body& body) {
  std::fflush(stdout);
  const pid_t child = checked(fork(), "fork");
  if (child != 0) return child;
  alarm(kSecondsForACheck);
  body();
  std::exit(0);
}

bool succeeds(pid_t child, bool may_kill_itself = false) {
  int status = 0;
  checked(waitpid(child, &status, 0), "waitpid");
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status) == 0;
  if (WTERMSIG(status) == SIGKILL && may_kill_itself) return true;
  std::fprintf(stderr, "    %s\n",
               WTERMSIG(status) == SIGALRM ? "hung" : strsignal(WTERMSIG(status)));
  return false;
}

bool passes(const Check& check, const Addresses& addresses) {
  std::array<int, 2> sockets{};
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets.data()), "socketpair");
  const auto start_side = [&](int index) {
    return start([&] {
      close(sockets[1 - index]);
      Side side(index == 0, sockets[index], host_endpoint(protocol_under_test(), addresses[index]));
      check.run(side);
      side.finish();
    });
  };
  const pid_t first = start_side(0);
  const pid_t second = start_side(1);
  close(sockets[0]);
  const bool second_succeeds = succeeds(second, /*may_kill_itself=*/true);
  // A dying process loses its files one by one, and until the last its device may still answer. So
  // the first side sees this socket end only now.
  close(sockets[1]);
  return succeeds(first) && second_succeeds;
}

bool report(const char* name, bool passed) {
  std::printf("%-7s%s\n", passed ? "ok" : "FAILED", name);
  return passed;
}

int run(const std::string& path, const Addresses& addresses) {
  unsetenv("ASCEND_HOME_PATH");
  setenv("HCOMM_NIC_PLUGIN_SO", std::filesystem::absolute(path).c_str(), 1);
  if (!report("loads", succeeds(start([&] { loads(addresses); })))) return 1;
  int failures = 0;
  for (const Check& check : checks())
    failures += report(check.name, passes(check, addresses)) ? 0 : 1;
  std::printf("%d of %zu checks failed\n", failures, checks().size() + 1);
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace sparsel::net::conformance

int main(int argc, char** argv) try {
  const auto first = sparsel::net::parse_ip(argc > 2 ? argv[2] : "127.0.0.1");
  const auto second = argc > 3 ? sparsel::net::parse_ip(argv[3]) : first;
  if (argc < 2 || argc > 4 || argv[1][0] == '\0' || argv[1][0] == '-' || !first || !second) {
    std::fputs("usage: sparsel-conformance PLUGIN.so [IP address or EID of this host [another]]\n",
               stderr);
    return 2;
  }
  return sparsel::net::conformance::run(argv[1], {*first, *second});
} catch (const std::exception& error) {
  std::fprintf(stderr, "sparsel-conformance: %s\n", error.what());
  return 2;
}
