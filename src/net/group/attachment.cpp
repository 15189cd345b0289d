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
  require_success(HcommEndpointCreate(&desc, &endpoint), plugin_, "an endpoint at ",
                  to_string(address));
  endpoint_.reset(endpoint, HcommEndpointDestroy);
  require_success(HcommEndpointGetListenPort(endpoint, &port_), plugin_, "a port at ",
                  to_string(address));
}

Attachment::~Attachment() {
  if (arena_handle_ != nullptr) HcommMemUnreg(endpoint(), arena_handle_);
}

void Attachment::register_arena(size_t bytes) {
  const CommMem memory{COMM_MEM_TYPE_HOST, arena_.emplace(bytes).data(), bytes};
  require_success(HcommMemReg(endpoint(), "sparsel", &memory, &arena_handle_), plugin_,
                  "registering ", bytes, " bytes (see `ulimit -l`)");
}

OwnedChannel::OwnedChannel(std::shared_ptr<Attachment> attachment, HcommChannelDesc desc,
                           bool is_stream)
    : attachment_(std::move(attachment)) {
  if (is_stream) {
    channel_ = &channel_of(create_stream(attachment_->endpoint(), desc));
    return;
  }
  desc.notifyNum = 1;
  desc.memHandles = attachment_->arena_handle();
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
