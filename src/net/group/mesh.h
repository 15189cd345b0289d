// Connects a rank to all the others: picks addresses, and the best plugin for each pair.
#pragma once

#include "net/support/pipe.h"
#include "sparsel/collectives.h"

namespace sparsel::net {

/// Each list has an entry for every rank. Our own is empty.
struct Mesh {
  std::vector<std::unique_ptr<Pipe>> for_collectives;
  std::vector<std::unique_ptr<Pipe>> for_messages;
  std::vector<std::string> routes;
  bool is_crowded = false;  ///< The job has more busy threads on this host than there are cores.
};

/// Throws GroupError, on every rank if the fault lies in one's settings.
Mesh connect_mesh(const GroupOptions& options);

}  // namespace sparsel::net
