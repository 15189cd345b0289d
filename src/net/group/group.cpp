// Checks a call's arguments, states its signature, and runs it.
#include <algorithm>
#include <list>

#include "net/group/algorithms.h"
#include "net/group/mailbox.h"
#include "net/group/mesh.h"
#include "sparsel/collectives.h"

namespace sparsel::net {
namespace {

using std::chrono::milliseconds;

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) throw std::invalid_argument(text(parts...));
}

/// Long enough to mean never, and short enough to add to a clock.
milliseconds bounded(milliseconds timeout) {
  require(timeout.count() > 0, "the timeout is ", timeout.count(), " ms, but must be positive");
  return std::min<milliseconds>(timeout, std::chrono::years(100));
}

Mesh checked_mesh(GroupOptions options) {
  require(options.size >= 1 && options.size <= kMaxRanks, "a group has 1 to ", kMaxRanks,
          " ranks, not ", options.size);
  require(options.rank >= 0 && options.rank < options.size, "rank ", options.rank,
          " is outside a group of ", options.size);
  require(options.all_gather != nullptr, "all_gather is missing from the options");
  options.timeout = bounded(options.timeout);
  return connect_mesh(options);
}

bool overlap(Input a, Input b) {
  const std::less<> before;
  return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) &&
         before(b.data(), a.data() + a.size());
}

/// Copies those inputs that a call could overwrite before it has read them.
class Overlaps {
 public:
  /// `own` is the output that this rank's own input goes to.
  Overlaps(std::span<const Output> outputs, Output own) : outputs_(outputs), own_(own) {}

  Input protect(Input input, bool is_own) {
    const bool is_at_risk = std::any_of(outputs_.begin(), outputs_.end(), [&](Output output) {
      const bool in_place = is_own && output.data() == own_.data() && input.data() == own_.data();
      return overlap(input, output) && !in_place;
    });
    return is_at_risk ? Input(copies_.emplace_back(input.begin(), input.end())) : input;
  }

  std::vector<Input> protect(std::span<const Input> inputs, int rank) {
    std::vector<Input> safe;
    safe.reserve(inputs.size());
    for (const Input input : inputs) safe.push_back(protect(input, std::ssize(safe) == rank));
    return safe;
  }

 private:
  std::span<const Output> outputs_;
  Output own_;
  std::list<std::vector<std::byte>> copies_;
};

Signature signature_of(Collective collective, std::string_view type, int root = Signature::kNone) {
  return {.collective = collective, .root = static_cast<int16_t>(root), .type = TypeName(type)};
}

Signature signature_of(Collective collective, const Reducer& reducer, Reduction reduction,
                       int root = Signature::kNone) {
  Signature signature = signature_of(collective, reducer.type, root);
  signature.reduction = static_cast<int8_t>(reduction);
  return signature;
}

void require_whole_elements(Input data, const Reducer& reducer) {
  require(data.size() % reducer.element_bytes == 0, data.size(), " bytes are no whole number of ",
          reducer.type);
}

void require_same_size(Input input, Output output) {
  require(input.size() == output.size(), "this rank gives itself ", input.size(),
          " bytes, but expects ", output.size());
}

}  // namespace

struct Group::State {
  State(const GroupOptions& options, Mesh mesh)
      : closing(std::move(mesh.closing)),
        routes(std::move(mesh.routes)),
        address(std::move(mesh.address)),
        timeout(bounded(options.timeout)),
        message_timeout(timeout),
        health(options.size, options.while_waiting),
        exchange(options.rank, std::move(mesh.for_collectives), health, mesh.is_crowded),
        mailbox(std::move(mesh.for_messages), health) {}

  void require_rank(std::string_view role, int rank) const {
    require(rank >= 0 && rank < exchange.size(), role, " ", rank, " is outside a group of ",
            exchange.size());
  }

  void require_peer(int peer) const {
    require_rank("peer", peer);
    require(peer != exchange.rank(), "rank ", peer, " cannot be its own peer");
  }

  void require_list(std::string_view name, size_t length) const {
    require(std::cmp_equal(length, exchange.size()), "there are ", length, " ", name, " for ",
            exchange.size(), " ranks");
  }

  /// `sizes` gives the bytes for a peer and from it.
  template <class Sizes, class Body>
  void run(Signature signature, const Sizes& sizes, const Body& body) {
    signature.number = calls;
    try {
      exchange.begin(
          [&](int peer) {
            std::tie(signature.bytes_given, signature.bytes_expected) = sizes(peer);
            return signature;
          },
          timeout);
      body();
    } catch (const std::exception& error) {
      health.raise(error.what());  // The pipes are out of step now, whatever the error was.
    }
  }

  template <class Body>
  void run_on(Input data, const Signature& signature, const Body& body) {
    run(signature, [&](int) { return std::pair(data.size(), data.size()); }, body);
  }

  /// A collective that is one message to each rank and one from it, either of which may be empty.
  template <class InputFor, class OutputFrom>
  void trade(const Signature& signature, const InputFor& input_for, const OutputFrom& output_from) {
    const int rank = exchange.rank();
    require_same_size(input_for(rank), output_from(rank));
    const auto sizes = [&](int peer) {
      return std::pair(input_for(peer).size(), output_from(peer).size());
    };
    run(signature, sizes, [&] {
      for (const int peer : exchange.peers()) {
        exchange.send(peer, input_for(peer));
        exchange.receive(peer, output_from(peer));
      }
      exchange.copy(input_for(rank), output_from(rank));
      exchange.finish();
    });
  }

  Closing closing;
  std::vector<std::string> routes;
  std::string address;
  uint32_t calls = 0;  ///< Each collective counts itself before it checks its arguments.
  milliseconds timeout;
  const milliseconds message_timeout;
  Health health;
  Exchange exchange;
  Mailbox mailbox;
};

Group::Group(const GroupOptions& options)
    : state_(std::make_unique<State>(options, checked_mesh(options))) {}

Group::~Group() = default;

int Group::rank() const { return state_->exchange.rank(); }

int Group::size() const { return state_->exchange.size(); }

const std::string& Group::route(int peer) const {
  state_->require_peer(peer);
  return state_->routes[peer];
}

const std::string& Group::address() const { return state_->address; }

void Group::set_timeout(milliseconds timeout) { state_->timeout = bounded(timeout); }

void Group::abort(const std::string& reason) { state_->health.fail(reason); }

void Group::skip() { ++state_->calls; }

void Group::barrier() {
  ++state_->calls;
  state_->run_on({}, signature_of(Collective::kBarrier, ""), [&] { state_->exchange.finish(); });
}

void Group::broadcast(Output data, int root, std::string_view type) {
  ++state_->calls;
  state_->require_rank("root", root);
  state_->run_on(data, signature_of(Collective::kBroadcast, type, root),
                 [&] { algorithms::broadcast(state_->exchange, data, root); });
}

void Group::all_to_all(std::span<const Input> inputs, std::span<const Output> outputs,
                       std::string_view type) {
  ++state_->calls;
  state_->require_list("inputs", inputs.size());
  state_->require_list("outputs", outputs.size());
  Overlaps overlaps(outputs, outputs[rank()]);
  const std::vector<Input> safe = overlaps.protect(inputs, rank());
  state_->trade(
      signature_of(Collective::kAllToAll, type), [&](int peer) { return safe[peer]; },
      [&](int peer) { return outputs[peer]; });
}

void Group::all_gather(Input input, std::span<const Output> outputs, std::string_view type) {
  ++state_->calls;
  state_->require_list("outputs", outputs.size());
  Overlaps overlaps(outputs, outputs[rank()]);
  const Input safe = overlaps.protect(input, true);
  state_->trade(
      signature_of(Collective::kAllGather, type), [&](int) { return safe; },
      [&](int peer) { return outputs[peer]; });
}

void Group::gather(Input input, std::span<const Output> outputs, int root, std::string_view type) {
  ++state_->calls;
  state_->require_rank("root", root);
  const bool is_root = rank() == root;
  if (is_root) state_->require_list("outputs", outputs.size());
  Overlaps overlaps(is_root ? outputs : outputs.first(0), is_root ? outputs[root] : Output());
  const Input safe = overlaps.protect(input, true);
  state_->trade(
      signature_of(Collective::kGather, type, root),
      [&](int peer) { return peer == root ? safe : Input(); },
      [&](int peer) { return is_root ? outputs[peer] : Output(); });
}

void Group::scatter(std::span<const Input> inputs, Output output, int root, std::string_view type) {
  ++state_->calls;
  state_->require_rank("root", root);
  const bool is_root = rank() == root;
  if (is_root) state_->require_list("inputs", inputs.size());
  Overlaps overlaps({&output, 1}, output);
  const std::vector<Input> safe = overlaps.protect(is_root ? inputs : inputs.first(0), root);
  state_->trade(
      signature_of(Collective::kScatter, type, root),
      [&](int peer) { return is_root ? safe[peer] : Input(); },
      [&](int peer) { return peer == root ? output : Output(); });
}

void Group::all_reduce(Output data, DType dtype, Reduction reduction) {
  ++state_->calls;
  const Reducer reducer = Reducer::of(dtype, reduction);
  require_whole_elements(data, reducer);
  state_->run_on(data, signature_of(Collective::kAllReduce, reducer, reduction),
                 [&] { algorithms::all_reduce(state_->exchange, data, reducer); });
}

void Group::reduce(Output data, DType dtype, Reduction reduction, int root) {
  ++state_->calls;
  const Reducer reducer = Reducer::of(dtype, reduction);
  require_whole_elements(data, reducer);
  state_->require_rank("root", root);
  state_->run_on(data, signature_of(Collective::kReduce, reducer, reduction, root),
                 [&] { algorithms::reduce(state_->exchange, data, reducer, root); });
}

void Group::reduce_scatter(std::span<const Input> inputs, Output output, DType dtype,
                           Reduction reduction) {
  ++state_->calls;
  const Reducer reducer = Reducer::of(dtype, reduction);
  state_->require_list("inputs", inputs.size());
  for (const Input input : inputs) require_whole_elements(input, reducer);
  require_same_size(inputs[rank()], output);
  Overlaps overlaps({&output, 1}, output);
  const std::vector<Input> safe = overlaps.protect(inputs, rank());
  state_->run(
      signature_of(Collective::kReduceScatter, reducer, reduction),
      [&](int peer) { return std::pair(safe[peer].size(), output.size()); },
      [&] { algorithms::reduce_scatter(state_->exchange, safe, output, reducer); });
}

std::shared_ptr<Message> Group::send(Input data, int peer, int64_t tag, std::string_view type) {
  state_->require_peer(peer);
  return state_->mailbox.send(data, peer, tag, TypeName(type));
}

std::shared_ptr<Message> Group::receive(Output data, int peer, int64_t tag, std::string_view type) {
  if (peer != kAnyRank) state_->require_peer(peer);
  require(size() > 1, "a group of one has nobody to receive from");
  return state_->mailbox.receive(data, peer, tag, TypeName(type));
}

bool Group::is_done(const Message& message) { return state_->mailbox.is_done(message); }

int Group::wait(const Message& message, milliseconds timeout) {
  return state_->mailbox.wait(message,
                              timeout.count() == 0 ? state_->message_timeout : bounded(timeout));
}

}  // namespace sparsel::net
