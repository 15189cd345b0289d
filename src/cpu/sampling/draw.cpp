#include "cpu/sampling/draw.h"

#include "cpu/parallel.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kDrawGrain = 2048;
constexpr int64_t kRowsAhead = 16;
// Ids are read this many draws after they are chosen and asked for, when they have arrived.
constexpr int64_t kDrawsInFlight = 256;

}  // namespace

Drawer::Drawer(Context& context)
    : context_(&context),
      begins_(context),
      lengths_(context),
      pointers_(context),
      choosers_(worker_count(context, INT32_MAX)) {}

void Drawer::find_rows(const Adjacency& graph, Ids nodes, Rule rule, int64_t limit) {
  const int64_t count = std::ssize(nodes);
  pointers_.resize(0);
  int64_t* pointers = pointers_.extend(count + 1);
  int64_t* begins = begins_.room(count);
  int64_t* lengths = lengths_.room(count);
  int64_t total = pointers[0] = 0;
  for (int64_t at = 0; at < count; ++at) {
    graph.prefetch_row(nodes[std::min(at + kRowsAhead, count - 1)]);
    const Row row = graph.row(nodes[at]);
    const int64_t picks = rule.picks(row.length);
    require(picks <= limit - total, "one hop may draw ", limit, " edges, but this one draws more");
    begins[at] = row.begin;
    lengths[at] = row.length;
    pointers[at + 1] = total += picks;
  }
}

void Drawer::draw(const Adjacency& graph, Ids nodes, int64_t first_owner, Rule rule, Random random,
                  EdgeList& out, int64_t limit) {
  find_rows(graph, nodes, rule, limit);
  const int64_t* pointers = pointers_.data();
  const int64_t* begins = begins_.data();
  const int64_t* lengths = lengths_.data();
  const int64_t count = std::ssize(nodes);
  const int64_t total = pointers[count];
  int64_t* owners = out.owner.extend(total);
  int64_t* neighbors = out.neighbor.extend(total);
  int64_t* edges = out.edge.extend(total);

  const auto draw_range = [=](Chooser& chooser, int64_t first, int64_t last) {
    int64_t read = pointers[first];
    const auto read_until = [&](int64_t end) {
      for (; read < end; ++read) neighbors[read] = graph.neighbor(edges[read]);
    };
    for (int64_t at = first; at < last; ++at) {
      const int64_t begin = pointers[at];
      const int64_t end = pointers[at + 1];
      chooser.choose({begins[at], lengths[at]}, rule, random.fork(at), edges + begin);
      for (int64_t pick = begin; pick < end; ++pick) {
        graph.prefetch_neighbor(edges[pick]);
        owners[pick] = first_owner + at;
      }
      if (end - read >= 2 * kDrawsInFlight) read_until(end - kDrawsInFlight);
    }
    read_until(pointers[last]);
  };

  const Chunks chunks(*context_, total, kDrawGrain);
  const auto first_node_from = [&](int64_t pick) {
    return std::lower_bound(pointers, pointers + count, pick) - pointers;
  };
  parallel_tasks(*context_, chunks.count(), [&](int64_t chunk, int worker) {
    draw_range(choosers_[worker], first_node_from(chunks.begin(chunk)),
               first_node_from(chunks.end(chunk)));
  });
}

}  // namespace sparsel::cpu
