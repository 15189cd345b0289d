#include "cpu/sampling/node_table.h"

#include <bit>
#include <functional>

#include "ops/errors.h"

namespace sparsel::cpu {
namespace {

// Clearing this many slots takes about as long as hashing adds to one lookup.
constexpr int64_t kDirectSlotsPerLookup = 16;
constexpr int64_t kPrefetchDistance = 16;

int64_t highest_of(Ids ids) {
  int64_t highest = -1;
  for (const int64_t id : ids) highest = std::max(highest, id);
  return highest;
}

void check_node_count(int64_t nodes) {
  require(nodes <= INT32_MAX, "a sample holds fewer than 2^31 nodes, but this one has ", nodes);
}

}  // namespace

void NodeTable::reset(Ids seeds) {
  check_node_count(std::ssize(seeds));
  nodes_.resize(0);
  nodes_.append(seeds);
  highest_ = highest_of(seeds);
  span_ = shift_ = 0;
  make_room(0);
}

void NodeTable::make_room(int64_t lookups) {
  const int64_t most = size() + lookups;
  const bool direct = highest_ / kDirectSlotsPerLookup <= most;
  if (is_direct() ? highest_ < span_ - 1 : !direct && 2 * most <= span_) return;

  // The margin spares a rebuild when the next hop finds a slightly higher id. The last slot stays
  // free, and stands for every id beyond it.
  span_ = direct ? highest_ + highest_ / 8 + 2 : std::bit_ceil(static_cast<uint64_t>(2 * most));
  shift_ = direct ? 0 : 64 - std::countr_zero(static_cast<uint64_t>(span_));
  if (!memory_ || memory_->size() < span_) {
    slots_ = memory_.emplace(allocate<int32_t>(*context_, span_)).mutable_data<int32_t>();
  }
  std::fill_n(slots_, span_, kAbsent);

  // The copy that is placed last wins.
  const Ids nodes = nodes_.all();
  for (int64_t at = 0, count = size(); at < count; ++at) {
    const int64_t label = repeat_ == Repeat::kLast ? at : count - 1 - at;
    slots_[direct ? nodes[label] : probe(nodes[label])] = static_cast<int32_t>(label);
  }
}

void NodeTable::label(int64_t* ids, int64_t count) {
  highest_ = std::max(highest_, highest_of({ids, ids + count}));
  make_room(count);

  int64_t next = size();
  int64_t* nodes = nodes_.room(std::min(count, highest_) + 2) - next;
  int32_t* slots = slots_;
  const auto run = [&](const auto& home_of, const auto& slot_of) {
    for (int64_t at = 0; at < count && next <= INT32_MAX; ++at) {
      __builtin_prefetch(slots + home_of(ids[std::min(at + kPrefetchDistance, count - 1)]));
      // Whether an id is new is a coin toss, so both cases take the same steps.
      const int64_t id = ids[at];
      int32_t& slot = slots[slot_of(id)];
      const int64_t if_new = int64_t{slot} >> 63;
      const int64_t label = slot + ((next + 1) & if_new);
      slot = static_cast<int32_t>(label);
      ids[at] = label;
      nodes[next] = id;
      next -= if_new;
    }
  };
  if (is_direct()) {
    run(std::identity(), std::identity());
  } else {
    run([&](int64_t id) { return home(id); }, [&](int64_t id) { return probe(id); });
  }
  check_node_count(next);
  nodes_.resize(next);
}

bool NodeTable::find(int64_t* ids, int64_t count) const {
  int64_t signs = 0;
  const auto run = [&](const auto& slot_of) {
    for (int64_t at = 0; at < count; ++at) signs |= ids[at] = slots_[slot_of(ids[at])];
  };
  if (is_direct()) {
    run([free = span_ - 1](int64_t id) { return std::min(id, free); });
  } else {
    run([&](int64_t id) { return probe(id); });
  }
  return signs >= 0;
}

void drop_absent(EdgeList& edges, int64_t first) {
  int64_t* owner = edges.owner.data();
  int64_t* neighbor = edges.neighbor.data();
  int64_t* edge = edges.edge.data();
  int64_t kept = first;
  for (int64_t at = first, size = edges.size(); at < size; ++at) {
    const int64_t label = neighbor[at];
    owner[kept] = owner[at];
    neighbor[kept] = label;
    edge[kept] = edge[at];
    kept += label != NodeTable::kAbsent ? 1 : 0;
  }
  edges.resize(kept);
}

}  // namespace sparsel::cpu
