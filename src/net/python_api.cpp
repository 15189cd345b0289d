// The C functions that python/sparsel/distributed calls through ctypes. They are private.
//
// One that returns a message has failed. The message lasts until the thread's next failure.
#include <array>

#include "net/group/signature.h"
#include "net/interrupts.h"
#include "net/support/error.h"
#include "sparsel/collectives.h"

namespace sparsel::net {
namespace {

/// A collective and its buffers, which follow it in memory: first the inputs, then the outputs.
struct Call {
  int32_t collective, dtype, reduction, root, inputs, outputs;
};

struct Buffer {
  std::byte* data;
  size_t bytes;
};

/// Fills `all` with each rank's bytes, which last until the next call. Returns whether it could.
using AllGather = bool (*)(const char* own, size_t bytes, Buffer* all);

struct MeetingFailed : std::exception {};

/// The message's first letter gives the cause: the Arguments, an Interrupt, or the Group.
template <class Body>
const char* message_of(const Body& body) noexcept {
  thread_local std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::invalid_argument& error) {
    message = text("A", error.what());
  } catch (const Interrupted& error) {
    message = text("I", error.what());
  } catch (const std::exception& error) {
    message = text("G", error.what());
  }
  return message.c_str();
}

void run(Group& group, const Call& call, const char* type) {
  const auto* next = reinterpret_cast<const Buffer*>(&call + 1);
  std::vector<Input> inputs(call.inputs);
  std::vector<Output> outputs(call.outputs);
  for (Input& input : inputs) input = {next->data, next->bytes}, ++next;
  for (Output& output : outputs) output = {next->data, next->bytes}, ++next;
  const auto dtype = static_cast<DType>(call.dtype);
  const auto reduction = static_cast<Reduction>(call.reduction);
  switch (static_cast<Collective>(call.collective)) {
    case Collective::kBarrier:
      return group.barrier();
    case Collective::kBroadcast:
      return group.broadcast(outputs.at(0), call.root, type);
    case Collective::kAllToAll:
      return group.all_to_all(inputs, outputs, type);
    case Collective::kAllGather:
      return group.all_gather(inputs.at(0), outputs, type);
    case Collective::kGather:
      return group.gather(inputs.at(0), outputs, call.root, type);
    case Collective::kScatter:
      return group.scatter(inputs, outputs.at(0), call.root, type);
    case Collective::kAllReduce:
      return group.all_reduce(outputs.at(0), dtype, reduction);
    case Collective::kReduce:
      return group.reduce(outputs.at(0), dtype, reduction, call.root);
    case Collective::kReduceScatter:
      return group.reduce_scatter(inputs, outputs.at(0), dtype, reduction);
  }
}

}  // namespace

using Ticket = std::shared_ptr<Message>;

#pragma GCC visibility push(default)
extern "C" {

const char* sparsel_group_create(int rank, int size, int64_t timeout_ms, const char* interface,
                                 const char* meeting_host, AllGather all_gather,
                                 bool is_interruptible, Group** group) {
  return message_of([&] {
    const InterruptWatch watch(is_interruptible);
    GroupOptions options;
    options.rank = rank;
    options.size = size;
    options.timeout = std::chrono::milliseconds(timeout_ms);
    options.interface = interface;
    options.meeting_host = meeting_host;
    options.while_waiting = InterruptWatch::check;
    options.all_gather = [&](const std::string& own) {
      InterruptWatch::check();  // Python would raise as the callback starts, where none can catch.
      std::vector<Buffer> all(size);
      if (!all_gather(own.data(), own.size(), all.data())) throw MeetingFailed();
      if (all[rank].data == nullptr) throw Interrupted();  // It did so just now.
      std::vector<std::string> entries;
      entries.reserve(size);
      for (const auto& [data, bytes] : all)
        entries.emplace_back(reinterpret_cast<char*>(data), bytes);
      return entries;
    };
    *group = new Group(options);
  });
}

void sparsel_group_destroy(Group* group) { delete group; }

void sparsel_group_abort(Group* group, const char* reason) { group->abort(reason); }

void sparsel_group_skip(Group* group, int count) {
  while (count-- > 0) group->skip();
}

const char* sparsel_group_route(Group* group, int peer) { return group->route(peer).c_str(); }

const char* sparsel_group_address(Group* group) { return group->address().c_str(); }

const char* sparsel_group_run(Group* group, const void* call, const char* type, int64_t timeout_ms,
                              bool is_interruptible) {
  return message_of([&] {
    const InterruptWatch watch(is_interruptible);
    group->set_timeout(std::chrono::milliseconds(timeout_ms));
    run(*group, *static_cast<const Call*>(call), type);
  });
}

const char* sparsel_group_post(Group* group, bool sends, std::byte* data, size_t bytes, int peer,
                               int64_t tag, const char* type, Ticket** ticket) {
  return message_of([&] {
    *ticket = new Ticket(sends ? group->send({data, bytes}, peer, tag, type)
                               : group->receive({data, bytes}, peer, tag, type));
  });
}

bool sparsel_group_is_done(Group* group, const Ticket* ticket) { return group->is_done(**ticket); }

const char* sparsel_group_wait(Group* group, const Ticket* ticket, int64_t timeout_ms, int* peer) {
  return message_of([&] {
    const InterruptWatch watch(true);
    *peer = group->wait(**ticket, std::chrono::milliseconds(timeout_ms));
  });
}

void sparsel_ticket_destroy(Ticket* ticket) { delete ticket; }
}
#pragma GCC visibility pop

}  // namespace sparsel::net
