#include "common/frames.h"

#include "net/support/envelope.h"

namespace sparsel::net {
namespace {

/// Calls to the pipe in one direction before the other has its turn.
constexpr int kTurn = 64;

uint64_t payload_of(const Frame& frame) { return frame.kind == Frame::kRead ? 0 : frame.bytes; }

[[noreturn]] void reject(std::string_view why) {
  throw Error(HCCL_E_REMOTE, "the peer sent ", why);
}

}  // namespace

void Framer::request(const Transfer& transfer) {
  const Frame frame{transfer.is_read ? Frame::kRead : Frame::kWrite, transfer.notify,
                    transfer.region.key, transfer.remote, transfer.bytes};
  outgoing_.push_back({frame, transfer.local});
  unanswered_.push_back(transfer);
}

bool Framer::step() {
  bool moved = false;
  std::exception_ptr failure;
  try {
    for (int turn = 0; turn < kTurn && receive_some(); ++turn) moved = true;
  } catch (const Error&) {
    failure = std::current_exception();
  }
  for (int turn = 0; turn < kTurn && wants_to_send() && send_some(); ++turn) moved = true;
  // After the answers, since a user who is notified may destroy the channel at once.
  for (const uint32_t index : notifications_) completions_.notify(index);
  notifications_.clear();
  if (failure) std::rethrow_exception(failure);
  return moved;
}

bool Framer::send_some() {
  const Frame& frame = outgoing_.front().frame;
  const auto send = [&](std::span<const std::byte> payload) -> size_t {
    try {
      return send_message(pipe_, frame, payload, sent_);
    } catch (const Error&) {
      peer_is_deaf_ = true;  // What it sent before it went is still to be read.
      return 0;
    }
  };
  const auto* source = reinterpret_cast<const std::byte*>(outgoing_.front().source);
  const size_t moved = frame.kind == Frame::kAnswer && frame.bytes > 0
                           ? registry_.access(frame.key, frame.address, frame.bytes, send)
                           : send({source, payload_of(frame)});
  sent_ += moved;
  if (sent_ == sizeof frame + payload_of(frame)) {
    frame.kind == Frame::kAnswer ? --answers_owed_ : ++requests_sent_;
    outgoing_.pop_front();
    sent_ = 0;
  }
  return moved > 0;
}

bool Framer::receive_some() {
  size_t moved = 0;
  if (received_ < sizeof(Frame)) {
    moved = receive_header(pipe_, incoming_, received_);
    if (received_ + moved == sizeof(Frame)) check_header();
  } else {
    moved = receive_payload(received_ - sizeof(Frame));
  }
  received_ += moved;
  if (received_ >= sizeof(Frame) && received_ - sizeof(Frame) == payload_of(incoming_)) {
    finish_frame();
    received_ = 0;
  }
  return moved > 0;
}

void Framer::check_header() const {
  const Frame& frame = incoming_;
  if (frame.kind == Frame::kAnswer) {
    if (requests_sent_ == 0) reject("an answer to no request");
    const Transfer& asked = unanswered_.front();
    if (frame.bytes != (asked.is_read ? asked.bytes : 0)) reject("an answer of the wrong size");
    return;
  }
  if (frame.kind != Frame::kWrite && frame.kind != Frame::kRead) reject("an unknown frame");
  if (answers_owed_ == kQueueDepth) reject("more requests than a queue holds");
  if (frame.notify != kNoNotify && frame.notify >= completions_.notify_count()) {
    reject("a notify index out of range");
  }
  if (frame.bytes > 0) registry_.access(frame.key, frame.address, frame.bytes, [](auto) {});
}

size_t Framer::receive_payload(uint64_t done) {
  const auto receive = [&](std::span<std::byte> all) { return pipe_.receive(all.subspan(done)); };
  if (incoming_.kind == Frame::kAnswer) {
    return receive({reinterpret_cast<std::byte*>(unanswered_.front().local), incoming_.bytes});
  }
  // Looked up for each piece, as the region may have been unregistered meanwhile.
  return registry_.access(incoming_.key, incoming_.address, incoming_.bytes, receive);
}

void Framer::finish_frame() {
  if (incoming_.kind == Frame::kAnswer) {
    unanswered_.pop_front();
    --requests_sent_;
    completions_.complete(1);
    return;
  }
  Frame answer = incoming_.kind == Frame::kRead ? incoming_ : Frame{};
  answer.kind = Frame::kAnswer;
  outgoing_.push_back({answer, 0});
  ++answers_owed_;
  if (incoming_.notify != kNoNotify) notifications_.push_back(incoming_.notify);
}

}  // namespace sparsel::net
