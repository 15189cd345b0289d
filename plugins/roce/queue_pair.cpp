#include "roce/queue_pair.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

namespace sparsel::net {
namespace {

/// A transfer beyond the port's largest message takes several places.
constexpr uint32_t kSendDepth = 2 * kQueueDepth;
constexpr uint32_t kReceiveDepth = kQueueDepth;

// What a request's id says about it.
constexpr uint64_t kPiece = 0;
constexpr uint64_t kLastPiece = 1;
constexpr uint64_t kNotification = 2;

constexpr uint8_t kReadsInFlight = 4;
constexpr uint8_t kRetryForever = 7;
constexpr uint8_t kPauseWhenNotReady = 12;  // 0.64 ms

/// A descriptor's value, or the default where it is unset.
template <class T>
T or_default(T value, T fallback) {
  return value == std::numeric_limits<T>::max() ? fallback : value;
}

void require_success(int error, std::string_view what) {
  if (error != 0) fail_with_errno(what, error);
}

}  // namespace

struct QueuePairTransport::Address {
  verbs::Gid gid;
  uint32_t number;
  uint32_t first_sequence;
  uint32_t mtu;
  uint32_t largest_message;
};

QueuePairTransport::QueuePairTransport(const Port& port, Connection connection,
                                       const HcommChannelDesc& desc, Completions& completions)
    : completions_(completions) {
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
                     port.attributes.active_mtu, port.attributes.max_msg_sz};
  const Address theirs = connection.trade(ours);
  piece_bytes_ = std::max(std::min(ours.largest_message, theirs.largest_message), 1U << 12U);
  connect(port, ours, theirs, desc);
  connection.trade(true);  // Neither may send before the other can receive.
  socket_ = std::move(connection.socket);
}

void QueuePairTransport::connect(const Port& port, const Address& ours, const Address& theirs,
                                 const HcommChannelDesc& desc) {
  using namespace verbs::attribute;
  const auto& wishes = desc.roceAttr;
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
  pair.ah_attr.sl = or_default<uint8_t>(wishes.sl, 4);
  pair.ah_attr.grh.dgid = theirs.gid;
  pair.ah_attr.grh.sgid_index = port.gid.gid_index;
  pair.ah_attr.grh.hop_limit = 64;
  pair.ah_attr.grh.traffic_class = or_default<uint8_t>(wishes.tc, 132);
  pair.path_mtu = std::min(ours.mtu, theirs.mtu);
  pair.dest_qp_num = theirs.number;
  pair.rq_psn = theirs.first_sequence;
  pair.max_dest_rd_atomic = kReadsInFlight;
  pair.min_rnr_timer = kPauseWhenNotReady;
  enter(verbs::kReadyToReceive,
        kPath | kMtu | kDestination | kReceiveSequence | kReadsServed | kNotReadyPause);

  pair.sq_psn = ours.first_sequence;
  pair.timeout = std::clamp(or_default(wishes.retryInterval, 20U), 5U, 24U);
  pair.retry_cnt = std::min(wishes.retryCnt, 6U);  // Soft-RoCE takes 7 to mean forever.
  pair.rnr_retry = kRetryForever;
  pair.max_rd_atomic = kReadsInFlight;
  enter(verbs::kReadyToSend, kSendSequence | kTimeout | kRetries | kNotReadyRetries | kReadsAsked);
}

void QueuePairTransport::post(const Transfer& transfer) {
  uint64_t offset = 0;
  do {
    const uint64_t bytes = std::min(piece_bytes_, transfer.bytes - offset);
    post_piece(transfer, offset, bytes);
    offset += bytes;
  } while (offset < transfer.bytes);
}

void QueuePairTransport::post_piece(const Transfer& transfer, uint64_t offset, uint64_t bytes) {
  const bool is_last = offset + bytes == transfer.bytes;
  const bool notifies = is_last && transfer.notify != kNoNotify;
  verbs::Segment local{transfer.local + offset, static_cast<uint32_t>(bytes), transfer.local_key};
  verbs::SendRequest request{};
  request.wr_id = is_last ? kLastPiece : kPiece;
  request.sg_list = &local;
  request.num_sge = bytes > 0 ? 1 : 0;
  request.opcode = transfer.is_read ? verbs::kRead
                   : notifies       ? verbs::kWriteWithImmediate
                                    : verbs::kWrite;
  // A notified peer may change its memory, so earlier reads of it must be over.
  request.send_flags = verbs::kSignaled | (notifies && follows_read_ ? verbs::kFenced : 0);
  follows_read_ = transfer.is_read || (follows_read_ && !notifies);
  request.imm_data = htonl(transfer.notify);
  request.remote_addr = transfer.remote + offset;
  request.rkey = transfer.remote_key;

  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [&] { return pieces_ < kSendDepth || has_ended_; });
  if (has_ended_) throw Error(HCCL_E_ROCE_TRANSFER, "the channel has failed");
  verbs::SendRequest* refused = nullptr;
  require_success(pair_->context->post_send(pair_.get(), &request, &refused), "ibv_post_send");
  ++pieces_;
}

void QueuePairTransport::post_receive() {
  verbs::ReceiveRequest request{kNotification, nullptr, nullptr, 0};
  verbs::ReceiveRequest* refused = nullptr;
  require_success(pair_->context->post_recv(pair_.get(), &request, &refused), "ibv_post_recv");
}

void QueuePairTransport::drain() {
  std::array<verbs::Completion, 32> batch;
  while (const int count = queue_->context->poll_cq(queue_.get(), batch.size(), batch.data())) {
    if (count < 0) throw Error(HCCL_E_ROCE_TRANSFER, "ibv_poll_cq failed");
    for (const verbs::Completion& done : std::span(batch).first(count)) {
      if (done.status != verbs::kSuccess) {
        log("a RoCE transfer failed with work completion status ", done.status);
        throw Error(HCCL_E_ROCE_TRANSFER, "a transfer failed");
      }
      if (done.wr_id == kNotification) {
        const uint32_t index = ntohl(done.imm_data);
        if (index >= completions_.notify_count()) throw Error(HCCL_E_REMOTE, "a bad notify index");
        post_receive();
        completions_.notify(index);
        continue;
      }
      if (done.wr_id == kLastPiece) completions_.complete(1);
      const std::lock_guard lock(mutex_);
      --pieces_;
      has_room_.notify_one();
    }
  }
}

void QueuePairTransport::serve(const Event& stop) {
  const HcommResult result = guarded([&] {
    std::array waits{stop.readable(), socket_.readable(), pollfd{events_->fd, POLLIN, 0}};
    Deadline end = kNever;
    while (waits[0].revents == 0) {
      require_success(queue_->context->req_notify_cq(queue_.get(), 0), "ibv_req_notify_cq");
      drain();
      if (!wait_for_any(waits, end)) throw Error(HCCL_E_NETWORK, "the peer is gone");
      if (waits[1].revents != 0) {  // Its last acknowledgements may be slower than its socket.
        waits[1].fd = -1;
        end = Clock::now() + std::chrono::milliseconds(200);
      }
      verbs::CompletionQueue* queue = nullptr;
      void* unused = nullptr;
      if (waits[2].revents != 0 &&
          verbs::library().get_cq_event(events_.get(), &queue, &unused) == 0) {
        verbs::library().ack_cq_events(queue, 1);
      }
    }
  });
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  has_room_.notify_one();
  pair_.reset();  // So that the device touches no more memory.
  socket_ = {};
  if (result != HCCL_SUCCESS) throw Error(result, "the channel has failed");
}

}  // namespace sparsel::net
