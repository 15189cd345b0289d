#include "net/group/joining.h"

#include <algorithm>
#include <bitset>
#include <future>
#include <thread>
#include <tuple>

#include "net/group/health.h"
#include "net/group/sharing.h"

namespace sparsel::net {
namespace {

// How long a route without streams may take, if there is another to go on to.
constexpr std::chrono::seconds kTimeToConnect{30};
constexpr std::chrono::seconds kTimeToProve{5};  // RoCE first sends a lost packet again after 4.3.
constexpr std::chrono::seconds kTimeToProveTheLast{30};

/// What a rank says after each step.
struct Report {
  std::bitset<kMaxRanks> given_up;
  std::array<char, 240> first_fault;
};

/// Tries the first choice of each pair.
class Attempt {
 public:
  Attempt(const GroupOptions& options, const Attachments& attachments, std::vector<RankPair> pairs)
      : options_(options), pairs_(std::move(pairs)) {
    for (const RankPair& pair : pairs_) {
      if (!is_ours(pair)) continue;
      auto [ours, theirs] = pair.choices.front();
      if (options.rank == pair.high) std::swap(ours, theirs);
      const int peer = peer_in(pair);
      routes_.emplace(peer, Route{peer, ours, theirs, attachments.at(ours.protocol), {}});
      is_last_choice_[peer] = pair.choices.size() == 1;
    }
  }

  /// Returns our routes that work.
  std::map<int, Route> run(const std::string& secret) {
    // A stream that has connected has carried data.
    if (std::all_of(pairs_.begin(), pairs_.end(), [](const RankPair& pair) {
          return std::apply(both_have_streams, pair.choices.front());
        })) {
      connect(secret);
    } else {
      agree_on([&] { register_memory(); });
      agree_on([&] { connect(secret); });
      trade_addresses();
      agree_on([&] { prove(); });
    }
    return std::move(routes_);
  }

  /// The pairs that failed, each with the choices that it has left.
  std::vector<RankPair> take_failed() { return std::move(failed_); }
  const std::string& first_news() const { return first_news_; }

 private:
  bool is_ours(const RankPair& pair) const {
    return pair.low == options_.rank || pair.high == options_.rank;
  }
  int peer_in(const RankPair& pair) const { return pair.low + pair.high - options_.rank; }

  /// Other ranks wait for our report meanwhile, and must not time out first.
  std::chrono::milliseconds within_timeout(std::chrono::milliseconds time) const {
    return std::min(time, options_.timeout / 2);
  }

  void keep_waiting() {
    if (!options_.while_waiting || Clock::now() < next_check_) return;
    next_check_ = Clock::now() + Health::kTimeBetweenChecks;
    options_.while_waiting();
  }

  void give_up(const Route& route, const std::string& fault) {
    if (route.has_streams()) throw Error(HCCL_E_NETWORK, fault);
    if (report_.given_up.none())
      fault.copy(report_.first_fault.data(), sizeof report_.first_fault - 1);
    report_.given_up[route.peer] = true;
  }

  /// Takes a step, and drops the routes that either end has given up in it.
  void agree_on(const std::function<void()>& step) {
    const auto reports = share<Report>(options_, [&] {
      step();
      return std::vector{std::exchange(report_, {})};
    });
    std::vector<RankPair> working;
    for (RankPair& pair : pairs_) {
      const Report& lows = reports[pair.low].at(0);
      const Report& highs = reports[pair.high].at(0);
      if (lows.given_up[pair.high]) {
        drop(std::move(pair), lows.first_fault.data());
      } else if (highs.given_up[pair.low]) {
        drop(std::move(pair), highs.first_fault.data());
      } else {
        working.push_back(std::move(pair));
      }
    }
    pairs_ = std::move(working);
  }

  void drop(RankPair pair, const char* fault) {
    if (is_ours(pair)) routes_.erase(peer_in(pair));
    const std::string news =
        text(pair.choices.front().first.title.data(), " does not work between ranks ", pair.low,
             " and ", pair.high, " (", fault, ")");
    pair.choices.pop_front();
    if (pair.choices.empty()) {
      throw GroupError(news + ", and no other plugin joins them; see SPARSEL_NET_PROTOCOL");
    }
    if (failed_.empty())
      first_news_ = text(news, "; going on to ", pair.choices.front().first.title.data());
    failed_.push_back(std::move(pair));
  }

  /// One region for each plugin, since a plugin may have room for few.
  void register_memory() {
    std::map<CommProtocol, std::vector<Route*>> users;
    for (auto& [peer, route] : routes_) {
      if (!route.has_streams()) users[route.ours.protocol].push_back(&route);
    }
    for (const auto& [protocol, routes] : users) {
      try {
        const auto arena = std::make_shared<Arena>(
            routes[0]->attachment, routes.size() * Route::kLanes * sizeof(PipeMemory));
        auto* next = reinterpret_cast<PipeMemory*>(arena->data());
        for (Route* route : routes) {
          route->arena = arena;
          route->memory = std::exchange(next, next + Route::kLanes);
        }
      } catch (const Error& error) {
        for (const Route* route : routes) give_up(*route, error.what());
      }
    }
  }

  void connect(const std::string& secret) {
    for (auto& [peer, route] : routes_) {
      try {
        route.open_channels(options_.rank, secret);
      } catch (const Error& error) {
        give_up(route, error.what());
      }
    }
    const Clock::time_point start = Clock::now();
    while (is_any_connecting(Clock::now() - start)) {
      keep_waiting();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  bool is_any_connecting(Clock::duration waited) {
    bool is_any = false;
    for (const auto& [peer, route] : routes_) {
      const int32_t status = report_.given_up[peer] ? HCOMM_CHANNEL_STATUS_READY : route.status();
      if (status == HCOMM_CHANNEL_STATUS_READY) continue;
      const bool can_go_on = !route.has_streams() && !is_last_choice_[peer];
      const auto patience = can_go_on ? within_timeout(kTimeToConnect) : options_.timeout;
      if (status >= HCOMM_CHANNEL_STATUS_FAILED) {
        give_up(route, text("cannot connect to ", route.describe(),
                            "; see SPARSEL_NET_IFNAME and SPARSEL_NET_PROTOCOL"));
      } else if (waited >= patience) {
        give_up(route, timeout_message(patience, route.describe()));
      } else {
        is_any = true;
      }
    }
    return is_any;
  }

  void trade_addresses() {
    const auto addresses = share<uint64_t>(options_, [&] {
      std::vector<uint64_t> ours(options_.size);
      for (const auto& [peer, route] : routes_)
        ours[peer] = reinterpret_cast<uint64_t>(route.memory);
      return ours;
    });
    for (auto& [peer, route] : routes_) route.their_memory = addresses[peer].at(options_.rank);
  }

  /// Each on a thread, since a wait is for one channel, and the timeouts would add up.
  void prove() {
    std::atomic<bool> stop = false;
    std::map<int, std::future<std::string>> faults;
    for (const auto& [peer, route] : routes_) {
      if (route.has_streams()) continue;
      const auto time = within_timeout(is_last_choice_[peer] ? kTimeToProveTheLast : kTimeToProve);
      faults[peer] = std::async(std::launch::async, &Route::prove, &route,
                                std::chrono::floor<std::chrono::seconds>(time), std::cref(stop));
    }
    try {
      for (auto& [peer, future] : faults) {
        while (future.wait_for(Health::kTimeBetweenChecks) != std::future_status::ready)
          keep_waiting();
        if (const std::string fault = future.get(); !fault.empty())
          give_up(routes_.at(peer), fault);
      }
    } catch (...) {
      stop = true;
      throw;
    }
  }

  const GroupOptions& options_;
  std::vector<RankPair> pairs_;
  std::vector<RankPair> failed_;
  std::map<int, Route> routes_;
  std::bitset<kMaxRanks> is_last_choice_;
  Report report_{};
  Deadline next_check_ = Clock::now() + Health::kTimeBetweenChecks;
  std::string first_news_;
};

}  // namespace

std::map<int, Route> join(const GroupOptions& options, const Attachments& attachments,
                          const std::string& secret, std::vector<RankPair> pairs) {
  std::map<int, Route> routes;
  while (!pairs.empty()) {
    Attempt attempt(options, attachments, std::move(pairs));
    routes.merge(attempt.run(secret));
    pairs = attempt.take_failed();
    if (options.rank == 0 && !pairs.empty()) {
      log(attempt.first_news(),
          pairs.size() > 1 ? text(". ", pairs.size(), " pairs of ranks change their plugin") : "");
    }
  }
  return routes;
}

}  // namespace sparsel::net
