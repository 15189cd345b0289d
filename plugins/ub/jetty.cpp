#include "ub/jetty.h"

#include <algorithm>
#include <bit>
#include <thread>

namespace sparsel::net {
namespace {

constexpr uint32_t kUsualSendDepth = 2 * kQueueDepth;
constexpr size_t kScratchBytes = 4096;
constexpr uint64_t kPeersByte = 64;  ///< Where in the scratch page a notification lands.
constexpr size_t kImportsToKeep = 64;

constexpr uint8_t kRetryForever = 7;
constexpr uint8_t kPauseWhenNotReady = 12;
constexpr uint8_t kTimeout = 15;  // About a second.

/// A power of two, since a driver may round up to one.
uint32_t depth_within(uint32_t wanted, uint32_t limit, const UbDevice& device) {
  // The completion queue holds both queues' entries, and one more.
  const uint32_t share = (std::bit_floor(device.completion_depth) - 1) / 2;
  return std::bit_floor(std::max(std::min({wanted, limit, share}), 1U));
}

}  // namespace

struct JettyTransport::Address {
  urma::JettyId jetty;
  uint32_t token;
  uint16_t path_type;
  uint16_t is_bonded;
  Region scratch;
};

JettyTransport::JettyTransport(const UbDevice& device, Connection connection,
                               const HcommChannelDesc& desc, Completions& completions)
    : RdmaTransport(completions),
      device_(device),
      scratch_(kScratchBytes),
      scratch_pin_(device.pin(scratch_.data(), scratch_.size())) {
  const uint32_t wanted = desc.ubAttr.sqDepth == UINT32_MAX ? kUsualSendDepth : desc.ubAttr.sqDepth;
  const uint32_t sends = depth_within(wanted, device.send_depth, device);
  const uint32_t receives = depth_within(kQueueDepth, device.receive_depth, device);
  const uint32_t token = new_token();
  create_queues(sends, receives, token);
  for (uint32_t i = 0; i < receives; ++i) post_receive();

  const Region offered{0, scratch(0).address, scratch_.size(), scratch_pin_.remote_key,
                       scratch_pin_.description};
  const Address theirs = connection.trade(Address{
      jetty_->id, token, static_cast<uint16_t>(device.path.type), device.is_bonded, offered});
  require_same_kind(theirs);
  peer_scratch_ = theirs.scratch;
  connect(connection, theirs);
  begin(std::move(connection), {sends, device.read_bytes, device.write_bytes}, events_->descriptor);
}

void JettyTransport::create_queues(uint32_t sends, uint32_t receives, uint32_t token) {
  const urma::Library& urma = urma::library();
  urma::Context* context = device_.context.get();
  events_ = own(urma.create_jfce(context), urma.delete_jfce, "urma_create_jfce");

  urma::CompletionQueueOptions completing{};
  completing.depth = sends + receives + 1;
  completing.events = events_.get();
  queue_ = own(urma.create_jfc(context, &completing), urma.delete_jfc, "urma_create_jfc");

  urma::ReceiveQueueOptions receiving{};
  receiving.depth = receives;
  receiving.flags = urma::kPlainToken;
  receiving.mode = urma::kReliableToAnyPeer;
  receiving.list_length = 1;
  receiving.pause_when_not_ready = kPauseWhenNotReady;
  receiving.completions = queue_.get();
  receiving.token = token;
  receives_ = own(urma.create_jfr(context, &receiving), urma.delete_jfr, "urma_create_jfr");

  urma::JettyOptions options{};
  options.flags = urma::kSharedReceiveQueue;
  options.receives = receives_.get();
  options.completions = options.sends.completions = queue_.get();
  options.sends.depth = sends;
  // Unless it suspends, a fenced request that meets a remote fault hangs the hardware.
  options.sends.flags = urma::kSuspendOnError | (device_.is_bonded ? urma::kMultiPath : 0);
  options.sends.mode = urma::kReliableToAnyPeer;
  options.sends.priority = device_.priority;
  options.sends.list_length = options.sends.remote_list_length = 1;
  options.sends.retries_when_not_ready = kRetryForever;
  options.sends.timeout = kTimeout;
  jetty_ = own(urma.create_jetty(context, &options), urma.delete_jetty, "urma_create_jetty");
}

void JettyTransport::require_same_kind(const Address& theirs) const {
  const char* fault = nullptr;
  if ((theirs.is_bonded != 0) != device_.is_bonded) {
    fault = "only one end of a channel is a bonded device";
  } else if (theirs.path_type != device_.path.type) {
    fault = "one end of a channel uses RTP, and the other CTP";
  } else if (device_.is_bonded && theirs.jetty.eid == device_.eid) {
    fault = "a bonded device cannot reach its own EID";
  }
  if (fault == nullptr) return;
  log_once("ub: ", fault);
  throw Error(HCCL_E_NOT_SUPPORT, fault);
}

void JettyTransport::connect(const Connection& connection, Address theirs) {
  const urma::Library& urma = urma::library();
  urma::Context* context = device_.context.get();
  urma::RemoteJetty remote{theirs.jetty,       urma::kReliableToAnyPeer, 0,
                           urma::kJettyTarget, urma::kPlainToken,        device_.path.type};
  if (device_.is_bonded) {  // Its provider finds the paths, and has neither of the calls below.
    target_ = own(urma.import_jetty(context, &remote, &theirs.token), urma.unimport_jetty,
                  "urma_import_jetty");
    return;
  }
  urma::PathQuery query{device_.path.query_flag, urma::kReliableToAnyPeer, device_.eid,
                        theirs.jetty.eid};
  urma::ActivePath path{};
  uint32_t count = 1;
  require_success(urma.get_tp_list(context, &query, &count, &path.handle), "urma_get_tp_list");
  if (count == 0) throw Error(HCCL_E_SYSCALL, "urma_get_tp_list: no path leads to the peer");
  path.first_sent = random_bits() & 0xFFFFFFU;
  const urma::ActivePath reverse = connection.trade(path);
  path.peer_handle = reverse.handle;
  path.first_received = reverse.first_sent;
  target_ = own(urma.import_jetty_ex(context, &remote, &theirs.token, &path), urma.unimport_jetty,
                "urma_import_jetty_ex");
}

urma::Range JettyTransport::scratch(uint32_t bytes) const {
  return {reinterpret_cast<uint64_t>(scratch_.data()), bytes,
          reinterpret_cast<urma::Segment*>(scratch_pin_.local_key), nullptr};
}

void JettyTransport::post_receive() {
  urma::Range unused = scratch(1);
  urma::ReceiveRequest request{{&unused, 1}, 0, nullptr};
  urma::ReceiveRequest* refused = nullptr;
  require_success(urma::library().post_jetty_recv_wr(jetty_.get(), &request, &refused),
                  "urma_post_jetty_recv_wr");
}

urma::Segment* JettyTransport::imported(const Region& region) {
  for (const auto& [known, segment] : imports_) {
    if (known == region) return segment.get();
  }
  if (imports_.size() >= kImportsToKeep && is_idle()) imports_.clear();
  const urma::Library& urma = urma::library();
  urma::Segment described{region.description};
  auto token = static_cast<uint32_t>(region.key);
  const uint32_t access = urma::kImportToRead | urma::kImportToWrite;
  const auto segment = own(urma.import_seg(device_.context.get(), &described, &token, 0, access),
                           urma.unimport_seg, "urma_import_seg");
  imports_.emplace_back(region, segment);
  return segment.get();
}

void JettyTransport::submit(const Transfer& transfer, const Piece& piece) {
  urma::Range local{transfer.local + piece.offset, piece.bytes,
                    reinterpret_cast<urma::Segment*>(transfer.local_key), nullptr};
  urma::Range remote{transfer.remote + piece.offset, piece.bytes, nullptr, nullptr};
  if (piece.bytes == 0) {
    local = scratch(1);
    remote = {peer_scratch_.address + kPeersByte, 1, nullptr, nullptr};
  }
  remote.segment = imported(piece.bytes == 0 ? peer_scratch_ : transfer.region);

  urma::SendRequest request{};
  request.opcode = transfer.is_read ? urma::kRead
                   : piece.notifies ? urma::kWriteWithImmediate
                                    : urma::kWrite;
  // A strong request waits only for those that are relaxed or strong.
  request.flags = (piece.is_last ? urma::kStrong : urma::kRelaxed) | urma::kCompletesInOrder |
                  (piece.is_fenced ? urma::kFenced : 0) |
                  (piece.receipt != 0 ? urma::kSignalled : 0);
  request.target = target_.get();
  request.tag = piece.receipt;
  request.source = {transfer.is_read ? &remote : &local, 1};
  request.destination = {transfer.is_read ? &local : &remote, 1};
  request.immediate = piece.notifies ? transfer.notify : 0;  // A bonded device keeps 20 bits.
  urma::SendRequest* refused = nullptr;
  require_success(urma::library().post_jetty_send_wr(jetty_.get(), &request, &refused),
                  "urma_post_jetty_send_wr");
}

void JettyTransport::collect() {
  const urma::Library& urma = urma::library();
  require_success(urma.rearm_jfc(queue_.get(), false), "urma_rearm_jfc");
  std::array<urma::Completion, urma::kMostPerPoll> batch;
  while (const int count = urma.poll_jfc(queue_.get(), batch.size(), batch.data())) {
    if (count < 0) throw Error(HCCL_E_NETWORK, "urma_poll_jfc failed");
    for (const urma::Completion& done : std::span(batch).first(count)) {
      if (done.status != urma::kSuccess) failed("UB", done.status);
      if ((done.flags & urma::kIsReceive) == 0) {
        sent(done.tag);
        continue;
      }
      post_receive();
      received(done.immediate);
    }
  }
}

void JettyTransport::acknowledge_event() {
  urma::CompletionQueue* queue = nullptr;
  uint32_t events = 1;
  if (urma::library().wait_jfc(events_.get(), 1, 0, &queue) == 1) {
    urma::library().ack_jfc(&queue, &events, 1);
  }
}

void JettyTransport::close() {
  const urma::Library& urma = urma::library();
  urma::JettyChange change{urma::kSetsState, 0, urma::kErrorState};
  if (urma.modify_jetty(jetty_.get(), &change) == 0) {
    const Deadline deadline = Clock::now() + std::chrono::seconds(5);
    urma::Completion done{};
    while (done.status != urma::kFlushDone && Clock::now() < deadline) {
      if (urma.poll_jfc(queue_.get(), 1, &done) != 1) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    }
  }
  imports_.clear();
  target_.reset();
  jetty_.reset();
}

}  // namespace sparsel::net
