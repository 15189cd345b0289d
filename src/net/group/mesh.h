// Connects a rank to all the others: picks its address, and the plugins for each pair to try.
#pragma once

#include <future>

#include "net/support/pipe.h"
#include "sparsel/collectives.h"

namespace sparsel::net {

/// Declared before the pipes, it waits a moment after they have gone for their threads to close the
/// channels and endpoints.
class Closing {
 public:
  explicit Closing(std::future<void> closed = {}) : closed_(std::move(closed)) {}
  Closing(Closing&&) = default;
  Closing& operator=(Closing&&) = default;
  ~Closing() {
    if (closed_.valid()) closed_.wait_for(std::chrono::seconds(2));
  }

 private:
  std::future<void> closed_;
};

/// Each list has an entry for every rank. Our own is empty.
struct Mesh {
  Closing closing;
  std::vector<std::unique_ptr<Pipe>> for_collectives;
  std::vector<std::unique_ptr<Pipe>> for_messages;
  std::vector<std::string> routes;
  std::string address;
  bool is_crowded = false;  ///< The job has more busy threads on this host than there are cores.
};

/// Throws GroupError, on every rank if the fault lies in one's settings.
Mesh connect_mesh(const GroupOptions& options);

}  // namespace sparsel::net
