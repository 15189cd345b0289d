#include "net/group/mesh.h"

#include <sched.h>

#include <algorithm>
#include <cstring>

#include "net/group/host.h"
#include "net/group/joining.h"
#include "net/group/protocols.h"
#include "net/group/sharing.h"
#include "net/support/address.h"

namespace sparsel::net {
namespace {

/// What a rank tells the others first.
struct Card {
  HostId host;
  std::array<uint64_t, 2> secret;  ///< Rank 0's is the group's.
  cpu_set_t cores;
  CommAddr address;  ///< Of type RESERVED while the rank does not know it.
};

std::string or_setting(const std::string& option, const char* name) {
  return option.empty() ? setting(name) : option;
}

class MeshBuilder {
 public:
  explicit MeshBuilder(const GroupOptions& options) : options_(options), rank_(options.rank) {}

  Mesh build() {
    for (const auto& card : share<Card>(options_, [&] { return std::vector{own_card()}; })) {
      cards_.push_back(card.at(0));
    }
    offers_ = share<Offer>(options_, [&] { return open_endpoints(); });
    std::vector<RankPair> pairs;
    for (int low = 0; low < options_.size; ++low) {
      for (int high = low + 1; high < options_.size; ++high) pairs.push_back(pair_of(low, high));
    }
    const std::string secret = text(cards_[0].secret[0], ".", cards_[0].secret[1]);
    return make_pipes(join(options_, attachments_, secret, std::move(pairs)));
  }

 private:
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
    const std::string named = or_setting(options_.protocols, "SPARSEL_NET_PROTOCOL");
    for (const CommProtocol protocol : preferred_protocols(named)) {
      if (attachments_.contains(protocol)) continue;
      try {
        const auto attachment = std::make_shared<Attachment>(protocol, address, token_);
        attachments_[protocol] = attachment;
        const bool has_streams = options_.streams && attachment->plugin().streams != nullptr;
        Offer& offer =
            offers.emplace_back(Offer{protocol, address, attachment->port(), has_streams, {}});
        const Plugin& plugin = attachment->plugin();
        const bool is_usual = protocol == plugin.protocols.front();
        (is_usual ? plugin.title() : text(plugin.title(), "'s protocol ", protocol))
            .copy(offer.title.data(), offer.title.size() - 1);
      } catch (const Error& error) {
        // One that explains itself has found a wrong setting, which is no reason to do without it.
        if (error.result() == HCCL_E_PARA && plugin_for(protocol)->obstacle != nullptr) throw;
        refusals += text("; ", error.what());
      }
    }
    if (offers.empty()) throw Error(HCCL_E_UNAVAIL, "no plugin can be used", refusals);
    // Most hosts have no RDMA device, which is news only to someone who chose the plugins.
    if (!named.empty() && !refusals.empty()) {
      log_once("rank ", rank_, " goes without", refusals.substr(1));
    }
    return offers;
  }

  /// The lower rank's order of preference counts.
  RankPair pair_of(int low, int high) const {
    const bool share_a_host = cards_[low].host == cards_[high].host;
    RankPair pair{low, high, {}};
    for (const Offer& a : offers_[low]) {
      for (const Offer& b : offers_[high]) {
        if (a.protocol == b.protocol && (a.protocol != SPARSEL_NET_PROTOCOL_SHM || share_a_host)) {
          pair.choices.emplace_back(a, b);
        }
      }
    }
    if (!pair.choices.empty()) return pair;
    throw Error(HCCL_E_UNAVAIL, "rank ", low, ": no plugin joins it to rank ", high,
                share_a_host ? "" : ", which is on another host", "; see SPARSEL_NET_PROTOCOL");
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

  Mesh make_pipes(std::map<int, Route> routes) {
    Mesh mesh;
    mesh.closing = Closing(token_->get_future());
    mesh.for_collectives.resize(options_.size);
    mesh.for_messages.resize(options_.size);
    mesh.routes.resize(options_.size);
    mesh.address = to_string(offers_[rank_].at(0).address);
    mesh.is_crowded = has_too_few_cores();
    for (auto& [peer, route] : routes) {
      mesh.for_collectives[peer] = route.take_pipe(0);
      mesh.for_messages[peer] = route.take_pipe(1);
      mesh.routes[peer] = route.title();
      mesh.is_crowded |= !route.has_streams();
    }
    return mesh;
  }

  const GroupOptions& options_;
  int rank_;
  /// Its future is ready when the last endpoint has let go of it.
  std::shared_ptr<std::promise<void>> token_ = std::make_shared<std::promise<void>>();
  std::vector<Card> cards_;
  Attachments attachments_;
  std::vector<std::vector<Offer>> offers_;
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
