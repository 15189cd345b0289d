#include "cpu/sampling/draw.h"

#include <array>

#include "cpu/sampling/row_chunks.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kDrawGrain = 2048;
constexpr int64_t kRowsAhead = 16;

}  // namespace

Drawer::Drawer(Context& context)
    : context_(&context), pointers_(context), choosers_(worker_count(context, INT32_MAX)) {}

void Drawer::find_rows(const Adjacency& graph, Ids nodes, const std::optional<Window>& window) {
  const int64_t count = std::ssize(nodes);
  rows_.resize(count);
  parallel_ranges(
      *context_, count, window ? 2 * kNodesInABatch : kGrain, [&](int64_t begin, int64_t end) {
        for (int64_t at = begin; at < end; ++at) {
          graph.prefetch_row(nodes[std::min(at + kRowsAhead, count - 1)]);
          rows_[at] = graph.row(nodes[at]);
        }
        for (; window && begin < end; begin += kNodesInABatch) {
          window->narrow(begin,
                         std::span(rows_).subspan(begin, std::min(kNodesInABatch, end - begin)));
        }
      });
}

void Drawer::count_picks(Rule rule, int64_t limit) {
  pointers_.resize(0);
  int64_t* pointers = pointers_.extend(std::ssize(rows_) + 1);
  int64_t total = *pointers = 0;
  for (const Row& row : rows_) {
    const int64_t picks = rule.picks(row.length);
    require(picks <= limit - total, "one hop may draw ", limit, " edges, but this one draws more");
    *++pointers = total += picks;
  }
}

// Each step is a tight loop over a batch. Only there do the misses of cache and TLB overlap, and a
// loop over each short row would mispredict its end.
void Drawer::draw_batch(const Adjacency& graph, int64_t first, int64_t last, Rule rule,
                        Random random, Choosers& choosers, const Draws& out) const {
  const int64_t* pointers = pointers_.all().data();
  const Row* rows = rows_.data();
  const int64_t begin = pointers[first];
  const int64_t end = pointers[last];
  if (begin == end) return;

  std::array<int64_t, kNodesInABatch> choosing;
  int64_t count = 0;
  for (int64_t node = first; node < last; ++node) {
    graph.prefetch_neighbor(rows[node].begin);
    choosing[count] = node;
    count += rule.takes_all(rows[node].length) ? 0 : 1;
  }

  // Every row first gets its leading entries, which is all that most rows need.
  const auto [owners, neighbors, edges, first_owner] = out;
  expand_rows(Indices(View(pointers + first, {last - first + 1})), begin, end, owners + begin);
  for (int64_t pick = begin; pick < end; ++pick) {
    const int64_t node = first + owners[pick];
    edges[pick] = rows[node].begin + (pick - pointers[node]);
    owners[pick] = first_owner + node;
  }
  for (const int64_t node : std::span(choosing.data(), count)) {
    if (rule.weights != nullptr) {
      choosers.weighted.choose(*rule.weights, rows[node], rule, random.fork(node),
                               edges + pointers[node]);
    } else {
      choosers.uniform.choose(rows[node], rule, random.fork(node), edges + pointers[node]);
    }
  }
  graph.read_neighbors(edges + begin, end - begin, neighbors + begin);
}

void Drawer::draw(const Adjacency& graph, Ids nodes, int64_t first_owner, Rule rule, Random random,
                  EdgeList& out, const std::optional<Window>& window, int64_t limit) {
  find_rows(graph, nodes, window);
  count_picks(rule, limit);
  const int64_t total = pointers().back();
  const Draws draws{out.owner.extend(total), out.neighbor.extend(total), out.edge.extend(total),
                    first_owner};
  const RowChunks chunks(*context_, pointers(), kDrawGrain);
  parallel_tasks(*context_, chunks.count(), [&](int64_t chunk, int worker) {
    const int64_t last = chunks.end(chunk);
    for (int64_t first = chunks.begin(chunk); first < last; first += kNodesInABatch) {
      const int64_t end = std::min(first + kNodesInABatch, last);
      draw_batch(graph, first, end, rule, random, choosers_[worker], draws);
      const int64_t pick = pointers()[first];
      if (window) window->check(pointers()[end] - pick, draws.owners + pick, draws.edges + pick);
    }
  });
}

}  // namespace sparsel::cpu
