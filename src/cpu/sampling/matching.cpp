#include <numeric>

#include "cpu/backend.h"
#include "cpu/sampling/adjacency.h"
#include "ops/random.h"

namespace sparsel::cpu {

Array match_nodes(Context& context, const Csr& given, const std::optional<View>& weight,
                  uint64_t key) {
  constexpr int64_t kFree = -1;
  constexpr int64_t kAhead = 8;
  const int64_t count = given.rows();
  const Adjacency graph(given, count);
  const Random random(key);
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t at = 1; at < count; ++at) std::swap(order[at], order[random.below(at, at + 1)]);

  Array out = allocate<int64_t>(context, count);
  auto* labels = out.mutable_data<int64_t>();
  std::fill_n(labels, count, kFree);
  for (int64_t at = 0; at < count; ++at) {
    graph.prefetch_row(order[std::min(at + kAhead, count - 1)]);
    const int64_t node = order[at];
    const Row row = graph.row(node);
    if (labels[node] != kFree) continue;
    int64_t partner = labels[node] = node;
    double heaviest = 0;
    for (int64_t edge = row.begin; edge < row.begin + row.length; ++edge) {
      const int64_t other = graph.neighbor(edge);
      if (labels[other] != kFree) continue;
      if (!weight) {
        partner = other;
        break;
      }
      if (const double own = weight->data<double>()[edge]; own >= heaviest) {
        partner = other;
        heaviest = own;
      }
    }
    labels[node] = labels[partner] = std::min(node, partner);
  }
  return out;
}

const Provides<sparsel::match_nodes, match_nodes> kMatchNodes;

}  // namespace sparsel::cpu
