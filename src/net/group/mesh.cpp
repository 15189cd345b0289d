#include "net/group/mesh.h"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <thread>

#include "net/group/channel_pipe.h"
#include "net/group/health.h"
#include "net/group/host.h"
#include "net/group/protocols.h"
#include "net/group/stream_pipe.h"
#include "net/support/address.h"
#include "sparsel/net/api.h"

namespace sparsel::net {
namespace {

constexpr int kLanes = 2;  // One for collectives and one for messages.

/// What a rank tells the others first.
struct Card {
  HostId host;
  std::array<uint64_t, 2> secret;  ///< Rank 0's is the group's.
  cpu_set_t cores;
  CommAddr address;  ///< Of type RESERVED while the rank does not know it.
};

/// An endpoint that a rank has opened.
struct Offer {
  CommProtocol protocol;
  CommAddr address;
  uint32_t port;
  uint32_t has_streams;
};

std::string or_setting(const std::string& option, const char* name) {
  return option.empty() ? setting(name) : option;
}

class MeshBuilder {
 public:
  explicit MeshBuilder(const GroupOptions& options) : options_(options), rank_(options.rank) {}

  Mesh build() {
    for (const auto& card : share<Card>([&] { return std::vector{own_card()}; })) {
      cards_.push_back(card.at(0));
    }
    offers_ = share<Offer>([&] { return open_endpoints(); });
    memory_ = share<uint64_t>([&] { return choose_routes(); });
    for (Route& route : routes_) open_channels(route);
    await_channels();
    return make_pipes();
  }

 private:
  struct Route {
    int peer;
    Offer ours;
    Offer theirs;
    PipeMemory* memory;  ///< One for each lane, unless the route has streams.
    std::vector<std::unique_ptr<OwnedChannel>> channels;

    bool has_streams() const { return ours.has_streams != 0 && theirs.has_streams != 0; }
  };

  /// Gives every rank what `make` returns on each, or the error that it throws on any.
  template <class T, class Make>
  std::vector<std::vector<T>> share(const Make& make) const {
    std::string own;
    try {
      const std::vector<T> items = make();
      own = text("+", std::string_view(reinterpret_cast<const char*>(items.data()),
                                       items.size() * sizeof(T)));
    } catch (const Error& error) {
      own = text("-rank ", rank_, ": ", error.what());
    }
    std::vector<std::vector<T>> all;
    for (const std::string& entry : options_.all_gather(own)) {
      if (entry.starts_with('-')) throw GroupError(entry.substr(1));
      if (!entry.starts_with('+') || (entry.size() - 1) % sizeof(T) != 0) break;
      auto& items = all.emplace_back((entry.size() - 1) / sizeof(T));
      entry.copy(reinterpret_cast<char*>(items.data()), entry.size() - 1, 1);
    }
    if (std::ssize(all) != options_.size) {
      throw GroupError("the ranks could not meet: they differ in group size or in sparsel version");
    }
    return all;
  }

  bool is_neighbour(int peer) const { return cards_[peer].host == cards_[rank_].host; }

  bool is_one_host() const {
    return std::all_of(cards_.begin(), cards_.end(),
                       [&](const Card& card) { return card.host == cards_[0].host; });
  }

  std::string interface() const { return or_setting(options_.interface, "SPARSEL_NET_IFNAME"); }

  Card own_card() const {
    Card card{this_host(), {random_bits(), random_bits()}, {}, {}};
    if (sched_getaffinity(0, sizeof card.cores, &card.cores) != 0) {
      std::memset(&card.cores, 0xFF, sizeof card.cores);  // There are more than the set holds.
    }
    card.address.type = COMM_ADDR_TYPE_RESERVED;
    card.address = interface().empty()
                       ? address_toward(options_.meeting_host).value_or(card.address)
                       : address_of_interface(interface());
    return card;
  }

  CommAddr own_address() const {
    if (interface().empty() && is_one_host()) return *parse_ip("127.0.0.1");
    if (cards_[rank_].address.type != COMM_ADDR_TYPE_RESERVED) return cards_[rank_].address;
    // The meeting host's name often means loopback on that host itself.
    for (int peer = 0; peer < options_.size; ++peer) {
      if (is_neighbour(peer) || cards_[peer].address.type == COMM_ADDR_TYPE_RESERVED) continue;
      if (const auto address = address_toward(cards_[peer].address)) return *address;
    }
    return first_outward_address();
  }

  std::vector<Offer> open_endpoints() {
    const CommAddr address = own_address();
    std::vector<Offer> offers;
    std::string refusals;
    for (const CommProtocol protocol :
         preferred_protocols(or_setting(options_.protocols, "SPARSEL_NET_PROTOCOL"))) {
      if (attachments_.contains(protocol)) continue;
      try {
        const auto attachment = std::make_shared<Attachment>(protocol, address, token_);
        attachments_[protocol] = attachment;
        const bool has_streams = options_.streams && attachment->plugin().streams != nullptr;
        offers.push_back({protocol, address, attachment->port(), has_streams});
      } catch (const Error& error) {
        refusals += text("; ", error.what());
      }
    }
    if (offers.empty()) throw Error(HCCL_E_UNAVAIL, "no plugin can be used", refusals);
    return offers;
  }

  /// The lower rank's order of preference counts.
  Route best_route(int peer) const {
    const auto [low, high] = std::minmax(rank_, peer);
    for (const Offer& a : offers_[low]) {
      for (const Offer& b : offers_[high]) {
        if (a.protocol == b.protocol &&
            (a.protocol != SPARSEL_NET_PROTOCOL_SHM || is_neighbour(peer))) {
          return {peer, rank_ == low ? a : b, rank_ == low ? b : a, nullptr, {}};
        }
      }
    }
    throw Error(HCCL_E_UNAVAIL, "no plugin joins it to rank ", peer,
                is_neighbour(peer) ? "" : ", which is on another host",
                "; see SPARSEL_NET_PROTOCOL");
  }

  /// Returns where each peer is to write, if its route has no streams.
  std::vector<uint64_t> choose_routes() {
    for (int peer = 0; peer < options_.size; ++peer) {
      if (peer != rank_) routes_.push_back(best_route(peer));
    }
    std::vector<uint64_t> addresses(options_.size);
    for (const auto& [protocol, attachment] : attachments_) {
      std::vector<Route*> users;
      for (Route& route : routes_) {
        if (route.ours.protocol == protocol && !route.has_streams()) users.push_back(&route);
      }
      if (users.empty()) continue;
      attachment->register_arena(users.size() * kLanes * sizeof(PipeMemory));
      auto* next = reinterpret_cast<PipeMemory*>(attachment->arena());
      for (Route* route : users) {
        route->memory = std::exchange(next, next + kLanes);
        addresses[route->peer] = reinterpret_cast<uint64_t>(route->memory);
      }
    }
    return addresses;
  }

  /// For each lane a stream, or else an outgoing and an incoming channel.
  void open_channels(Route& route) {
    const bool is_server = rank_ < route.peer;
    const auto open = [&](int lane, int from, int to) {
      const auto& secret = cards_[0].secret;
      const std::string name = text(secret[0], ".", secret[1], "/", lane, "/", from, "/", to);
      HcommChannelDesc desc;
      HcommChannelDescInit(&desc, 1);
      desc.remoteEndpoint = host_endpoint(route.theirs.protocol, route.theirs.address);
      desc.role = is_server ? HCOMM_SOCKET_ROLE_SERVER : HCOMM_SOCKET_ROLE_CLIENT;
      desc.port = is_server ? route.ours.port : route.theirs.port;
      desc.channelName = name.c_str();
      route.channels.push_back(std::make_unique<OwnedChannel>(attachments_[route.ours.protocol],
                                                              desc, route.has_streams()));
    };
    for (int lane = 0; lane < kLanes; ++lane) {
      if (route.has_streams()) {
        open(lane, std::min(rank_, route.peer), std::max(rank_, route.peer));
      } else {
        open(lane, rank_, route.peer);
        open(lane, route.peer, rank_);
      }
    }
  }

  const std::string& title(const Route& route) const {
    return attachments_.at(route.ours.protocol)->plugin().title();
  }

  std::string describe(const Route& route) const {
    return text("rank ", route.peer, " at ", to_string(route.theirs.address), " over ",
                title(route));
  }

  void await_channels() const {
    const Deadline deadline = Clock::now() + options_.timeout;
    while (true) {
      const Route* pending = nullptr;
      for (const Route& route : routes_) {
        for (const auto& channel : route.channels) {
          const ChannelHandle handle = channel->handle();
          int32_t status = HCOMM_CHANNEL_STATUS_FAILED;
          if (HcommChannelGetStatus(&handle, 1, &status) != HCCL_SUCCESS ||
              status >= HCOMM_CHANNEL_STATUS_FAILED) {
            throw GroupError(text("cannot connect to ", describe(route),
                                  "; see SPARSEL_NET_IFNAME and SPARSEL_NET_PROTOCOL"));
          }
          if (status != HCOMM_CHANNEL_STATUS_READY) pending = &route;
        }
      }
      if (pending == nullptr) return;
      if (Clock::now() >= deadline) {
        throw GroupError(timeout_message(options_.timeout, describe(*pending)));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  std::unique_ptr<Pipe> make_pipe(Route& route, int lane) const {
    if (route.has_streams()) return std::make_unique<StreamPipe>(std::move(route.channels[lane]));
    return make_channel_pipe(std::move(route.channels[2 * lane]),
                             std::move(route.channels[2 * lane + 1]), route.memory[lane],
                             memory_[route.peer].at(rank_) + lane * sizeof(PipeMemory));
  }

  /// Counts the ranks on this kernel, in any namespace, against the cores that they may use.
  bool has_too_few_cores() const {
    cpu_set_t cores{};
    int ranks = 0;
    for (const Card& card : cards_) {
      if (card.host.boot != cards_[rank_].host.boot) continue;
      CPU_OR(&cores, &cores, &card.cores);
      ++ranks;
    }
    return ranks > CPU_COUNT(&cores);
  }

  Mesh make_pipes() {
    Mesh mesh;
    mesh.closing = Closing(token_->get_future());
    mesh.for_collectives.resize(options_.size);
    mesh.for_messages.resize(options_.size);
    mesh.routes.resize(options_.size);
    mesh.address = to_string(offers_[rank_].at(0).address);
    mesh.is_crowded = has_too_few_cores();
    for (Route& route : routes_) {
      mesh.for_collectives[route.peer] = make_pipe(route, 0);
      mesh.for_messages[route.peer] = make_pipe(route, 1);
      mesh.routes[route.peer] = title(route);
      mesh.is_crowded |= !route.has_streams();
    }
    return mesh;
  }

  const GroupOptions& options_;
  int rank_;
  /// Its future is ready when the last endpoint has let go of it.
  std::shared_ptr<std::promise<void>> token_ = std::make_shared<std::promise<void>>();
  std::vector<Card> cards_;
  std::map<CommProtocol, std::shared_ptr<Attachment>> attachments_;
  std::vector<std::vector<Offer>> offers_;
  std::vector<std::vector<uint64_t>> memory_;
  std::vector<Route> routes_;
};

}  // namespace

Mesh connect_mesh(const GroupOptions& options) {
  try {
    return MeshBuilder(options).build();
  } catch (const Error& error) {
    throw GroupError(error.what());
  }
}

}  // namespace sparsel::net
