#include "net/group/proof.h"

#include <algorithm>

#include "net/support/error.h"
#include "sparsel/net/api.h"

namespace sparsel::net {
namespace {

/// Several full packets, since a switch with a smaller MTU lets short ones pass.
constexpr size_t kProofBytes = 16 << 10;

std::array<std::byte, kProofBytes> proof_data() {
  std::array<std::byte, kProofBytes> data{};
  for (size_t at = 0; at < data.size(); ++at) data[at] = static_cast<std::byte>(1 + at % 251);
  return data;
}

}  // namespace

std::string fault_of(std::span<const Lane> lanes, std::chrono::seconds patience,
                     const std::atomic<bool>& stop) try {
  int64_t seconds = 0;
  const auto wait = [&](ChannelHandle channel) {
    int32_t result = HCCL_E_TIMEOUT;
    do {
      result = HcommChannelNotifyWait(channel, 0, 1);
    } while (result == HCCL_E_TIMEOUT && ++seconds < patience.count() && !stop);
    return result;
  };
  const auto on_each_lane = [&](const auto& call) {
    for (const Lane& lane : lanes) {
      const int32_t result = call(lane);
      if (result == HCCL_E_TIMEOUT) throw Error(result, "nothing arrived in ", seconds, " s");
      if (result != HCCL_SUCCESS) throw Error(result, "a trial transfer gave error ", result);
    }
  };
  const auto data = proof_data();
  on_each_lane([&](const Lane& lane) {
    PipeMemory::Slot& slot = lane.ours->outgoing[0];
    std::copy(data.begin(), data.end(), slot.data.begin());
    auto* place = reinterpret_cast<void*>(lane.theirs + offsetof(PipeMemory, incoming));
    return HcommWriteWithNotifyNbi(lane.outgoing, place, slot.data.data(), data.size(), 0);
  });
  on_each_lane([&](const Lane& lane) { return wait(lane.incoming); });
  on_each_lane([&](const Lane& lane) {
    if (std::memcmp(lane.ours->incoming.data(), data.data(), data.size()) != 0) {
      throw Error(HCCL_E_REMOTE, "a trial transfer arrived with wrong data");
    }
    return HcommChannelNotifyRecord(lane.incoming, 0);
  });
  on_each_lane([&](const Lane& lane) { return wait(lane.outgoing); });
  // Only now, since a fence takes no timeout.
  on_each_lane([](const Lane& lane) { return HcommChannelFence(lane.outgoing); });
  on_each_lane([](const Lane& lane) { return HcommChannelFence(lane.incoming); });
  return "";
} catch (const Error& error) {
  return error.what();
}

}  // namespace sparsel::net
