#pragma once

#include "common/endpoint.h"
#include "net/support/pipe.h"
#include "sparsel/net/stream.h"

namespace sparsel::net {

/// The endpoint of a plugin that only moves bytes. Its channels are frames on a pipe, served by a
/// progress thread, and its streams are the bare pipe.
class PipeEndpoint : public Endpoint {
 public:
  using Endpoint::Endpoint;

  virtual std::unique_ptr<Pipe> make_pipe(Connection connection) = 0;

  std::unique_ptr<Transport> open(Connection connection, const HcommChannelDesc& desc,
                                  Completions& completions) final;
};

/// What such a plugin's fourth export returns. `lends` is that of its pipes.
SparselNetStreamOps stream_ops(bool lends);

}  // namespace sparsel::net
