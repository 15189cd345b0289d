#include "common/channel.h"

namespace sparsel::net {
namespace {

constexpr uint32_t kMaxNotifyCount = 1U << 16U;
constexpr uint64_t kMaxRegions = 1U << 16U;
constexpr std::chrono::seconds kTimeToFence{30};

uint32_t notify_count(const HcommChannelDesc& desc) {
  if (desc.notifyNum > kMaxNotifyCount) throw Error(HCCL_E_PARA, "notifyNum is too large");
  return desc.notifyNum;
}

std::vector<Region> regions_to_offer(Registry& registry, const HcommChannelDesc& desc) {
  std::vector<Region> regions;
  if (desc.exchangeAllMems) {
    regions = registry.regions();
  } else if (desc.memHandleNum > 0) {
    require_pointers(desc.memHandles);
    for (void* handle : std::span(desc.memHandles, desc.memHandleNum)) {
      regions.push_back(registry.region(handle));
    }
  }
  if (regions.size() > kMaxRegions) throw Error(HCCL_E_PARA, "too many regions");
  return regions;
}

}  // namespace

Channel::Channel(Endpoint& endpoint, const HcommChannelDesc& desc)
    : endpoint_(endpoint),
      desc_(desc),
      offered_(regions_to_offer(endpoint.registry(), desc)),
      completions_(notify_count(desc)),
      session_(endpoint, desc, false) {}

void Channel::start() {
  session_.start(
      [this](Connection connection) {
        trade_regions(connection);
        transport_ = endpoint_.open(std::move(connection), desc_, completions_);
      },
      [this](const Event& stop) { completions_.fail(guarded([&] { transport_->serve(stop); })); });
}

void Channel::trade_regions(const Connection& connection) {
  const auto [peer, count] =
      connection.trade(std::array<uint64_t, 2>{endpoint_.registry().id(), offered_.size()});
  if (count > kMaxRegions) throw Error(HCCL_E_REMOTE, "the peer offers too many regions");
  peer_ = peer;
  reachable_.resize(count);
  connection.trade(std::as_bytes(std::span(offered_)),
                   std::as_writable_bytes(std::span(reachable_)));
}

void Channel::require_ready() const {
  if (status() != HCOMM_CHANNEL_STATUS_READY) throw Error(HCCL_E_UNAVAIL, "not connected");
}

void Channel::require_index(uint32_t index) const {
  if (index >= completions_.notify_count()) throw Error(HCCL_E_PARA, "no such notify index");
}

Region Channel::remote_region(uint64_t address, uint64_t bytes) const {
  if (const auto region = endpoint_.registry().imported(peer_, address, bytes)) return *region;
  for (const Region& region : reachable_) {
    if (region.holds(address, bytes)) return region;
  }
  throw Error(HCCL_E_NOT_FOUND, "the remote range is not inside one of the peer's regions");
}

void Channel::post(bool is_read, const void* local, const void* remote, uint64_t bytes,
                   uint32_t notify) {
  require_ready();
  Transfer transfer{.is_read = is_read, .notify = notify, .bytes = bytes};
  if (bytes > 0) {
    require_pointers(local, remote);
    transfer.local = reinterpret_cast<uint64_t>(local);
    transfer.remote = reinterpret_cast<uint64_t>(remote);
    transfer.local_key = endpoint_.registry().local_key(transfer.local, bytes);
    transfer.region = remote_region(transfer.remote, bytes);
  } else if (notify == kNoNotify) {
    return;
  }
  completions_.reserve();
  try {
    transport_->post(transfer);
  } catch (...) {
    completions_.fail(HCCL_E_NETWORK);
    throw;
  }
}

void Channel::write(void* remote, const void* local, uint64_t bytes) {
  post(false, local, remote, bytes, kNoNotify);
}

void Channel::write_and_notify(void* remote, const void* local, uint64_t bytes, uint32_t index) {
  require_index(index);
  post(false, local, remote, bytes, index);
}

void Channel::read(void* local, const void* remote, uint64_t bytes) {
  post(true, local, remote, bytes, kNoNotify);
}

void Channel::wait(uint32_t index, uint32_t seconds) {
  require_index(index);
  if (seconds == 0) throw Error(HCCL_E_PARA, "the timeout is 0");
  require_ready();
  completions_.wait_for_notification(index, Clock::now() + std::chrono::seconds(seconds));
}

void Channel::fence() {
  require_ready();
  completions_.wait_for_transfers(Clock::now() + kTimeToFence);
}

}  // namespace sparsel::net
