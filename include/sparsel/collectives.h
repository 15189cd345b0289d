// Collectives between processes, over NIC plugins. Link sparsel::net.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "sparsel/dtype.h"
#include "sparsel/export.h"

namespace sparsel::net {

using Input = std::span<const std::byte>;
using Output = std::span<std::byte>;

/// Integers wrap around, and have no mean. Min and max keep NaN. The bitwise
/// ones need integers. For bool, sum and max are `or`, and product and min are `and`.
enum class Reduction : uint8_t { kSum, kMean, kProduct, kMin, kMax, kAnd, kOr, kXor };

/// A peer is gone, silent for too long, or in another call. The group then refuses all further
/// work.
class SPARSEL_EXPORT GroupError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct GroupOptions {
  int rank = 0;
  int size = 1;  ///< At most 128.

  /// How the ranks meet: takes this rank's bytes, and returns every rank's in order. Only the
  /// constructor calls it. The group's secret travels through it.
  std::function<std::vector<std::string>(const std::string&)> all_gather;

  /// How long a call may wait without any progress.
  std::chrono::milliseconds timeout = std::chrono::minutes(30);

  /// Plugin names or protocol numbers in order of preference, separated by commas. If empty,
  /// SPARSEL_NET_PROTOCOL, or else: shared memory, plugins that are not bundled, RoCE, TCP. Two
  /// ranks go on to the next if one without streams fails a trial exchange between them.
  std::string protocols;

  /// The network interface, or an address of one. If empty, SPARSEL_NET_IFNAME, or else loopback
  /// when all ranks share a host, or else the one that leads to `meeting_host`.
  std::string interface;
  std::string meeting_host;

  /// Whether to use a plugin's streams (sparsel/net/stream.h) where it has them.
  bool streams = true;

  /// A call that is kept waiting, the constructor too, runs this every 100 ms on its own thread.
  /// What it throws ends the wait. That fails the group in a collective, but leaves a message in
  /// progress.
  std::function<void()> while_waiting;
};

/// A send or a receive in progress. Its memory must last until it is done or the group is gone.
struct Message;

/// Every rank must call the same collectives in the same order, from one thread at a time. Sends
/// and receives may come from any thread, at any time.
///
/// A collective writes nothing until all ranks are known to agree on the call, its root, its type
/// and the sizes that concern this rank. `type` is any short name for the elements. Where a call
/// takes a list, it has one buffer for each rank, of any size. Inputs may overlap outputs.
///
/// Reductions combine the ranks in order, half types in float32, so the bits depend on neither the
/// rank, the size nor the plugin. Bad arguments throw std::invalid_argument and send nothing.
/// Such a call still counts, so if only some ranks refuse it, their next one is a GroupError.
class SPARSEL_EXPORT Group {
 public:
  static constexpr int kAnyRank = -1;

  explicit Group(const GroupOptions& options);
  ~Group();

  int rank() const;
  int size() const;

  /// The name of the plugin that leads to `peer`.
  const std::string& route(int peer) const;

  /// The IP address that this rank listens on.
  const std::string& address() const;

  /// For the next collectives.
  void set_timeout(std::chrono::milliseconds timeout);

  /// Fails the group, on every rank. Any thread may call it.
  void abort(const std::string& reason);

  /// Counts a collective that the caller has refused by checks of its own.
  void skip();

  void barrier();
  void broadcast(Output data, int root, std::string_view type = {});
  void all_to_all(std::span<const Input> inputs, std::span<const Output> outputs,
                  std::string_view type = {});
  void all_gather(Input input, std::span<const Output> outputs, std::string_view type = {});

  /// Only the root's list is read.
  void gather(Input input, std::span<const Output> outputs, int root, std::string_view type = {});
  void scatter(std::span<const Input> inputs, Output output, int root, std::string_view type = {});

  void all_reduce(Output data, DType dtype, Reduction reduction);
  /// Changes only the root's data.
  void reduce(Output data, DType dtype, Reduction reduction, int root);
  void reduce_scatter(std::span<const Input> inputs, Output output, DType dtype,
                      Reduction reduction);

  /// These return at once. Messages from one rank with one tag arrive in order. A message must have
  /// the type of its receive, and may not be longer.
  std::shared_ptr<Message> send(Input data, int peer, int64_t tag, std::string_view type = {});
  std::shared_ptr<Message> receive(Output data, int peer, int64_t tag, std::string_view type = {});

  /// Whether `wait` would return, or throw, at once.
  bool is_done(const Message& message);

  /// Returns the peer. A timeout of zero means the group's.
  int wait(const Message& message, std::chrono::milliseconds timeout = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sparsel::net
