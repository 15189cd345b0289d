// Joins each pair of ranks over the best plugin that works between them.
#pragma once

#include <list>
#include <map>

#include "net/group/route.h"
#include "sparsel/collectives.h"

namespace sparsel::net {

/// Two ranks, and the lower and the higher one's offers that they have yet to try, the best first.
struct RankPair {
  int low;
  int high;
  std::list<std::pair<Offer, Offer>> choices;
};

using Attachments = std::map<CommProtocol, std::shared_ptr<Attachment>>;

/// Every rank passes every pair, so that all take the same steps. Returns this rank's route to each
/// peer. Throws if a pair runs out of choices.
std::map<int, Route> join(const GroupOptions& options, const Attachments& attachments,
                          const std::string& secret, std::vector<RankPair> pairs);

}  // namespace sparsel::net
