#include "roce/queue_pair.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

namespace sparsel::net {
namespace {

/// A transfer beyond the port's largest message takes several places.
constexpr uint32_t kSendDepth = 2 * kQueueDepth;
constexpr uint32_t kReceiveDepth = kQueueDepth;

constexpr uint64_t kNotification = 0;  ///< The id of a receive. That of a send is its receipt.

constexpr uint8_t kReadsInFlight = 4;
constexpr uint8_t kRetryForever = 7;
constexpr uint8_t kPauseWhenNotReady = 12;  // 0.64 ms

}  // namespace

struct QueuePairTransport::Address {
  verbs::Gid gid;
  uint32_t number;
  uint32_t first_sequence;
  uint32_t mtu;
  uint32_t unused;
};

QueuePairTransport::QueuePairTransport(const Port& port, Connection connection,
                                       const Tuning& tuning, Completions& completions)
    : RdmaTransport(completions) {
  const verbs::Library& ibv = verbs::library();
  verbs::Context* context = port.context.get();
  events_ = own(ibv.create_comp_channel(context), ibv.destroy_comp_channel,
                "ibv_create_comp_channel", port.domain);
  queue_ = own(ibv.create_cq(context, kSendDepth + kReceiveDepth, nullptr, events_.get(), 0),
               ibv.destroy_cq, "ibv_create_cq", events_);
  verbs::QueuePairOptions options{};
  options.send_cq = options.recv_cq = queue_.get();
  options.cap = {kSendDepth, kReceiveDepth, 1, 1, 0};
  options.qp_type = verbs::kReliableConnection;
  pair_ = own(ibv.create_qp(port.domain.get(), &options), ibv.destroy_qp, "ibv_create_qp", queue_);

  const Address ours{port.gid.gid, pair_->qp_num, static_cast<uint32_t>(random_bits() & 0xFFFFFFU),
                     port.attributes.active_mtu, 0};
  connect(port, ours, connection.trade(ours), tuning);
  const uint64_t piece = std::max(port.attributes.max_msg_sz, 1U << 12U);
  begin(std::move(connection), {kSendDepth, piece, piece}, events_->fd);
}

void QueuePairTransport::connect(const Port& port, const Address& ours, const Address& theirs,
                                 const Tuning& tuning) {
  using namespace verbs::attribute;
  verbs::QueuePairAttributes pair{};
  const auto enter = [&](uint32_t state, int attributes) {
    pair.qp_state = state;
    require_success(verbs::library().modify_qp(pair_.get(), &pair, kState | attributes),
                    "ibv_modify_qp");
  };

  pair.port_num = port.gid.port_num;
  pair.qp_access_flags = verbs::kRemoteWrite | verbs::kRemoteRead;
  enter(verbs::kInit, kPartition | kPort | kAccess);
  for (uint32_t i = 0; i < kReceiveDepth; ++i) post_receive();

  pair.ah_attr.is_global = 1;
  pair.ah_attr.port_num = port.gid.port_num;
  pair.ah_attr.sl = tuning.service_level;
  pair.ah_attr.grh.dgid = theirs.gid;
  pair.ah_attr.grh.sgid_index = port.gid.gid_index;
  pair.ah_attr.grh.hop_limit = 64;
  pair.ah_attr.grh.traffic_class = tuning.traffic_class;
  pair.path_mtu = std::min(ours.mtu, theirs.mtu);
  pair.dest_qp_num = theirs.number;
  pair.rq_psn = theirs.first_sequence;
  pair.max_dest_rd_atomic = kReadsInFlight;
  pair.min_rnr_timer = kPauseWhenNotReady;
  enter(verbs::kReadyToReceive,
        kPath | kMtu | kDestination | kReceiveSequence | kReadsServed | kNotReadyPause);

  pair.sq_psn = ours.first_sequence;
  pair.timeout = tuning.timeout;
  pair.retry_cnt = tuning.retries;
  pair.rnr_retry = kRetryForever;
  pair.max_rd_atomic = kReadsInFlight;
  enter(verbs::kReadyToSend, kSendSequence | kTimeout | kRetries | kNotReadyRetries | kReadsAsked);
}

void QueuePairTransport::submit(const Transfer& transfer, const Piece& piece) {
  verbs::Segment local{transfer.local + piece.offset, piece.bytes,
                       static_cast<uint32_t>(transfer.local_key)};
  verbs::SendRequest request{};
  request.wr_id = piece.receipt;
  request.sg_list = &local;
  request.num_sge = piece.bytes > 0 ? 1 : 0;
  request.opcode = transfer.is_read ? verbs::kRead
                   : piece.notifies ? verbs::kWriteWithImmediate
                                    : verbs::kWrite;
  request.send_flags =
      (piece.receipt != 0 ? verbs::kSignaled : 0) | (piece.is_fenced ? verbs::kFenced : 0);
  request.imm_data = htonl(transfer.notify);
  request.remote_addr = transfer.remote + piece.offset;
  request.rkey = transfer.region.key;
  verbs::SendRequest* refused = nullptr;
  require_success(pair_->context->post_send(pair_.get(), &request, &refused), "ibv_post_send");
}

void QueuePairTransport::post_receive() {
  verbs::ReceiveRequest request{kNotification, nullptr, nullptr, 0};
  verbs::ReceiveRequest* refused = nullptr;
  require_success(pair_->context->post_recv(pair_.get(), &request, &refused), "ibv_post_recv");
}

void QueuePairTransport::collect() {
  require_success(queue_->context->req_notify_cq(queue_.get(), 0), "ibv_req_notify_cq");
  std::array<verbs::Completion, 32> batch;
  while (const int count = queue_->context->poll_cq(queue_.get(), batch.size(), batch.data())) {
    if (count < 0) throw Error(HCCL_E_ROCE_TRANSFER, "ibv_poll_cq failed");
    for (const verbs::Completion& done : std::span(batch).first(count)) {
      if (done.status != verbs::kSuccess) failed("RoCE", done.status);
      if (done.wr_id != kNotification) {
        sent(done.wr_id);
        continue;
      }
      post_receive();
      received(ntohl(done.imm_data));
    }
  }
}

void QueuePairTransport::acknowledge_event() {
  verbs::CompletionQueue* queue = nullptr;
  void* unused = nullptr;
  if (verbs::library().get_cq_event(events_.get(), &queue, &unused) == 0) {
    verbs::library().ack_cq_events(queue, 1);
  }
}

}  // namespace sparsel::net
