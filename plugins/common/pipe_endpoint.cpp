#include "common/pipe_endpoint.h"

#include "common/frames.h"
#include "common/session.h"

namespace sparsel::net {
namespace {

class FramedTransport final : public Transport {
 public:
  FramedTransport(std::unique_ptr<Pipe> pipe, const Registry& registry, Completions& completions)
      : pipe_(std::move(pipe)), registry_(registry), completions_(completions) {}

  void post(const Transfer& transfer) override {
    const std::lock_guard lock(mutex_);
    posted_.push_back(transfer);
    if (posted_.size() == 1) has_posted_.set();
  }

  void serve(const Event& stop) override {
    const std::unique_ptr<Pipe> pipe =
        std::move(pipe_);  // A failure closes it, for the peer to see.
    Framer framer(*pipe, registry_, completions_);
    while (true) {
      const auto sleep = framer.step() ? std::nullopt : pipe->arm(1, framer.wants_to_send());
      std::array waits{stop.readable(), has_posted_.readable(), sleep.value_or(pollfd{-1, 0, 0})};
      wait_for_any(waits, sleep ? kNever : Clock::now());
      if (waits[0].revents != 0) return;
      if (waits[1].revents != 0) take_posted(framer);
    }
  }

 private:
  void take_posted(Framer& framer) {
    const std::lock_guard lock(mutex_);
    has_posted_.clear();
    for (const Transfer& transfer : posted_) framer.request(transfer);
    posted_.clear();
  }

  std::unique_ptr<Pipe> pipe_;
  const Registry& registry_;
  Completions& completions_;
  std::mutex mutex_;
  std::vector<Transfer> posted_;
  Event has_posted_;
};

class Stream {
 public:
  Stream(PipeEndpoint& endpoint, const HcommChannelDesc& desc)
      : endpoint_(endpoint), session_(endpoint, desc, true) {}

  void start() {
    session_.start([this](Connection ready) { pipe_ = endpoint_.make_pipe(std::move(ready)); },
                   [](const Event& /*stop*/) {});
  }

  int32_t status() const { return session_.status(); }

  Pipe& pipe() {
    if (status() != HCOMM_CHANNEL_STATUS_READY) throw Error(HCCL_E_UNAVAIL, "not connected");
    return *pipe_;
  }

 private:
  PipeEndpoint& endpoint_;
  std::unique_ptr<Pipe> pipe_;
  Session session_;
};

Pipe& pipe_of(void* stream) { return static_cast<Stream*>(stream)->pipe(); }

int32_t create_stream(void* endpoint, const HcommChannelDesc* desc, void** stream,
                      HcommNicChannelOps** ops) {
  static constinit HcommNicChannelOps table = session_ops<Stream>();
  return guarded([&] {
    *stream = new Stream(static_cast<PipeEndpoint&>(*static_cast<Endpoint*>(endpoint)), *desc);
    *ops = &table;
  });
}

int32_t arm_stream(void* stream, uint64_t readable, bool writable, pollfd* wait) {
  std::optional<pollfd> sleep;
  const HcommResult result = guarded([&] { sleep = pipe_of(stream).arm(readable, writable); });
  if (result != HCCL_SUCCESS) return result;
  if (!sleep) return HCCL_E_AGAIN;
  *wait = *sleep;
  return HCCL_SUCCESS;
}

}  // namespace

std::unique_ptr<Transport> PipeEndpoint::open(Connection connection,
                                              const HcommChannelDesc& /*desc*/,
                                              Completions& completions) {
  return std::make_unique<FramedTransport>(make_pipe(std::move(connection)), registry(),
                                           completions);
}

SparselNetStreamOps stream_ops(bool lends) {
  SparselNetStreamOps ops{};
  ops.header = {SPARSEL_NET_STREAM_OPS_VERSION, SPARSEL_NET_STREAM_OPS_MAGIC_WORD, sizeof ops, 0};
  ops.create = create_stream;
  ops.arm = arm_stream;
  ops.send = [](void* stream, const iovec* parts, uint32_t count, uint64_t* taken) {
    return guarded([&] { *taken = pipe_of(stream).send({parts, count}); });
  };
  ops.receive = [](void* stream, void* into, uint64_t capacity, uint64_t* received) {
    return guarded(
        [&] { *received = pipe_of(stream).receive({static_cast<std::byte*>(into), capacity}); });
  };
  if (lends) {
    ops.peek = [](void* stream, uint64_t bytes, const void** data) {
      return guarded([&] { *data = pipe_of(stream).peek(bytes); });
    };
    ops.consume = [](void* stream, uint64_t bytes) {
      return guarded([&] { pipe_of(stream).consume(bytes); });
    };
  }
  return ops;
}

}  // namespace sparsel::net
