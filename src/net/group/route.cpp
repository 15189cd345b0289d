#include "net/group/route.h"

#include <algorithm>

#include "net/group/stream_pipe.h"
#include "net/support/address.h"
#include "sparsel/net/api.h"

namespace sparsel::net {

std::string Route::describe() const {
  return text("rank ", peer, " at ", to_string(theirs.address), " over ", title());
}

void Route::open_channels(int rank, const std::string& secret) {
  const bool is_server = rank < peer;
  const auto open = [&](int lane, int from, int to) {
    const std::string name = text(secret, "/", lane, "/", from, "/", to);
    HcommChannelDesc desc;
    HcommChannelDescInit(&desc, 1);
    desc.remoteEndpoint = host_endpoint(theirs.protocol, theirs.address);
    desc.role = is_server ? HCOMM_SOCKET_ROLE_SERVER : HCOMM_SOCKET_ROLE_CLIENT;
    desc.port = is_server ? ours.port : theirs.port;
    desc.channelName = name.c_str();
    channels.push_back(std::make_unique<OwnedChannel>(attachment, desc, arena));
  };
  for (int lane = 0; lane < kLanes; ++lane) {
    if (has_streams()) {
      open(lane, std::min(rank, peer), std::max(rank, peer));
    } else {
      open(lane, rank, peer);
      open(lane, peer, rank);
    }
  }
}

int32_t Route::status() const {
  int32_t worst = HCOMM_CHANNEL_STATUS_READY;
  for (const auto& channel : channels) {
    const ChannelHandle handle = channel->handle();
    int32_t status = HCOMM_CHANNEL_STATUS_FAILED;
    if (HcommChannelGetStatus(&handle, 1, &status) != HCCL_SUCCESS) {
      return HCOMM_CHANNEL_STATUS_FAILED;
    }
    worst = std::max(worst, status);
  }
  return worst;
}

std::string Route::prove(std::chrono::seconds patience, const std::atomic<bool>& stop) const {
  std::array<Lane, kLanes> lanes{};
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    lanes[lane] = {channels[2 * lane]->handle(), channels[2 * lane + 1]->handle(), memory + lane,
                   their_memory + lane * sizeof(PipeMemory)};
  }
  return fault_of(lanes, patience, stop);
}

std::unique_ptr<Pipe> Route::take_pipe(int lane) {
  if (has_streams()) return std::make_unique<StreamPipe>(std::move(channels[lane]));
  return make_channel_pipe(std::move(channels[2 * lane]), std::move(channels[2 * lane + 1]),
                           memory[lane], their_memory + lane * sizeof(PipeMemory));
}

}  // namespace sparsel::net
