#include "net/group/algorithms.h"

#include <algorithm>
#include <array>

#include "sparsel/net/stream.h"

namespace sparsel::net::algorithms {
namespace {

/// What is reduced at a time. Its sources and its result stay in the core's cache.
constexpr size_t kBlockBytes = SPARSEL_NET_STREAM_MAX_PEEK;

/// Blocks that a rank sends ahead of the one that it reduces, to cover the latency.
constexpr size_t kBlocksAhead = 2;

/// While a rank sends no more than this in all, one step beats two that move fewer bytes.
constexpr size_t kOneStepBytes = 32 << 10;

bool is_small(const Exchange& exchange, size_t bytes) {
  return bytes * exchange.peers().size() <= kOneStepBytes;
}

Output slice(Output data, size_t index, size_t bytes) {
  const size_t start = std::min(index * bytes, data.size());
  return data.subspan(start, std::min(bytes, data.size() - start));
}

/// One rank's part of the data, in whole cache lines and so in whole elements.
Output share(const Exchange& exchange, Output data, int rank) {
  constexpr size_t kLine = 64;
  const size_t lines = (data.size() + kLine - 1) / kLine;
  return slice(data, rank, (lines + exchange.size() - 1) / exchange.size() * kLine);
}

/// Combines `own` with as much from each peer.
void reduce_incoming(Exchange& exchange, Input own, Output result, const Reducer& reducer) {
  for (size_t at = 0; at < own.size(); at += kBlockBytes) {
    const size_t bytes = std::min(kBlockBytes, own.size() - at);
    exchange.borrow(own.subspan(at, bytes),
                    [&](auto sources) { reducer.apply(sources, result.subspan(at, bytes)); });
  }
}

void all_reduce_in_one_step(Exchange& exchange, Output data, const Reducer& reducer) {
  std::array<std::byte, kOneStepBytes> result;  // The data may not have left when this is ready.
  for (const int peer : exchange.peers()) exchange.send(peer, data);
  reduce_incoming(exchange, data, result, reducer);
  exchange.finish();
  std::copy_n(result.begin(), data.size(), data.begin());
}

/// A reduce-scatter and an all-gather, block by block, so that each byte leaves memory once. A pipe
/// carries the sender's first blocks of raw data, then its results and raw blocks by turns.
void all_reduce_in_shares(Exchange& exchange, Output data, const Reducer& reducer) {
  const auto block = [&](int rank, size_t index) {
    return slice(share(exchange, data, rank), index, kBlockBytes);
  };
  const size_t blocks = (share(exchange, data, 0).size() + kBlockBytes - 1) / kBlockBytes;
  for (size_t step = 0; step < blocks + kBlocksAhead; ++step) {
    for (const int peer : exchange.peers()) exchange.send(peer, block(peer, step));
    if (step < kBlocksAhead) continue;

    const size_t index = step - kBlocksAhead;
    const Output own = block(exchange.rank(), index);
    reduce_incoming(exchange, own, own, reducer);
    for (const int peer : exchange.peers()) {
      exchange.send(peer, own);
      if (index >= kBlocksAhead) exchange.receive(peer, block(peer, index - kBlocksAhead));
    }
  }
  for (size_t index = blocks - std::min(blocks, kBlocksAhead); index < blocks; ++index) {
    for (const int peer : exchange.peers()) exchange.receive(peer, block(peer, index));
  }
  exchange.finish();
}

}  // namespace

void broadcast(Exchange& exchange, Output data, int root) {
  const bool is_root = exchange.rank() == root;
  if (exchange.size() <= 2 || is_small(exchange, data.size())) {
    for (const int peer : exchange.peers()) {
      if (is_root) exchange.send(peer, data);
      if (peer == root) exchange.receive(peer, data);
    }
    return exchange.finish();
  }
  // The root deals out shares, and each rank passes its share on.
  const Output own = share(exchange, data, exchange.rank());
  if (!is_root) {
    exchange.receive(root, own);
    exchange.finish();
  }
  for (const int peer : exchange.peers()) {
    is_root ? exchange.send(peer, share(exchange, data, peer))
            : exchange.receive(peer, share(exchange, data, peer));
    if (peer != root) exchange.send(peer, own);
  }
  exchange.finish();
}

void all_reduce(Exchange& exchange, Output data, const Reducer& reducer) {
  if (exchange.size() == 1) return;
  is_small(exchange, data.size()) ? all_reduce_in_one_step(exchange, data, reducer)
                                  : all_reduce_in_shares(exchange, data, reducer);
}

void reduce(Exchange& exchange, Output data, const Reducer& reducer, int root) {
  const bool is_root = exchange.rank() == root;
  if (exchange.size() <= 2 || is_small(exchange, data.size())) {
    is_root ? reduce_incoming(exchange, data, data, reducer) : exchange.send(root, data);
    return exchange.finish();
  }
  // Each rank reduces a share, and the root gathers them.
  for (const int peer : exchange.peers()) exchange.send(peer, share(exchange, data, peer));
  const Output own = share(exchange, data, exchange.rank());
  std::vector<std::byte> result(is_root ? 0 : own.size());
  reduce_incoming(exchange, own, is_root ? own : Output(result), reducer);
  for (const int peer : exchange.peers()) {
    if (is_root) exchange.receive(peer, share(exchange, data, peer));
    if (peer == root) exchange.send(peer, result);
  }
  exchange.finish();
}

void reduce_scatter(Exchange& exchange, std::span<const Input> inputs, Output output,
                    const Reducer& reducer) {
  for (const int peer : exchange.peers()) exchange.send(peer, inputs[peer]);
  reduce_incoming(exchange, inputs[exchange.rank()], output, reducer);
  exchange.finish();
}

}  // namespace sparsel::net::algorithms
