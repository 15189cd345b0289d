#include "net/group/attachment.h"

#include "net/support/address.h"
#include "net/support/error.h"
#include "sparsel/net/api.h"

namespace sparsel::net {
namespace {

template <class... Parts>
void require_success(HcommResult result, const Plugin& plugin, const Parts&... what) {
  if (result == HCCL_SUCCESS) return;
  throw Error(result, "the ", plugin.title(), " plugin gave error ", result, " for ", what...);
}

}  // namespace

Attachment::Attachment(CommProtocol protocol, const CommAddr& address, std::shared_ptr<void> token)
    : token_(std::move(token)), plugin_(*plugin_for(protocol)) {
  const EndpointDesc desc = host_endpoint(protocol, address);
  EndpointHandle endpoint = nullptr;
  const HcommResult result = HcommEndpointCreate(&desc, &endpoint);
  const char* obstacle = result == HCCL_SUCCESS ? nullptr : SparselNetGetObstacle(protocol, &desc);
  if (obstacle != nullptr) throw Error(result, plugin_.title(), ": ", obstacle);
  require_success(result, plugin_, "an endpoint at ", to_string(address));
  endpoint_.reset(endpoint, HcommEndpointDestroy);
  require_success(HcommEndpointGetListenPort(endpoint, &port_), plugin_, "a port at ",
                  to_string(address));
}

Arena::Arena(std::shared_ptr<Attachment> attachment, size_t bytes)
    : attachment_(std::move(attachment)), pages_(bytes) {
  const CommMem memory{COMM_MEM_TYPE_HOST, pages_.data(), bytes};
  require_success(HcommMemReg(attachment_->endpoint(), "sparsel", &memory, &handle_),
                  attachment_->plugin(), "registering ", bytes, " bytes (see `ulimit -l`)");
}

Arena::~Arena() { HcommMemUnreg(attachment_->endpoint(), handle_); }

OwnedChannel::OwnedChannel(std::shared_ptr<Attachment> attachment, HcommChannelDesc desc,
                           std::shared_ptr<Arena> arena)
    : attachment_(std::move(attachment)), arena_(std::move(arena)) {
  if (!arena_) {
    channel_ = &channel_of(create_stream(attachment_->endpoint(), desc));
    return;
  }
  desc.notifyNum = 1;
  desc.memHandles = arena_->handle();
  desc.memHandleNum = 1;
  ChannelHandle created = 0;
  require_success(HcommChannelCreate(attachment_->endpoint(), COMM_ENGINE_CPU, &desc, 1, &created),
                  attachment_->plugin(), "a channel");
  channel_ = &channel_of(created);
}

OwnedChannel::~OwnedChannel() {
  const ChannelHandle owned = handle();
  HcommChannelDestroy(&owned, 1);
}

}  // namespace sparsel::net
