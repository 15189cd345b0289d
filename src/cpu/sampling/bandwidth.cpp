#include "cpu/backend.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "cpu/indices.h"
#include "ops/shapes.h"

namespace sparsel::cpu {

Array reverse_cuthill_mckee(Context& context, const Csr& given_graph) {
  Snapshots steady(context);
  const Csr graph = steady(given_graph);
  const int64_t n = graph.rows();
  check_pointers(context, "rowptr", graph.rowptr, graph.col.size());
  check_ids(context, "col", graph.col, n);
  const auto* rowptr = graph.rowptr.data<int64_t>();
  const auto* col = graph.col.data<int64_t>();

  std::vector<int64_t> degrees(n);
  for (int64_t node = 0; node < n; ++node) {
    const int64_t* end = col + rowptr[node + 1];
    const bool has_loop = std::find(col + rowptr[node], end, node) != end;
    degrees[node] = rowptr[node + 1] - rowptr[node] + (has_loop ? 1 : 0);
  }
  const auto by_degree = [&](int64_t left, int64_t right) {
    return std::pair(degrees[left], left) < std::pair(degrees[right], right);
  };
  std::vector<int64_t> starts(n);
  std::iota(starts.begin(), starts.end(), 0);
  std::sort(starts.begin(), starts.end(), by_degree);

  Array out = allocate<int64_t>(context, n);
  auto* order = out.mutable_data<int64_t>();
  std::vector<uint8_t> seen(n);
  int64_t queued = 0;
  const auto visit = [&](int64_t node) {
    if (seen[node] == 0) order[queued++] = node;
    seen[node] = 1;
  };
  int64_t done = 0;
  for (const int64_t start : starts) {
    for (visit(start); done < queued; ++done) {
      const int64_t first_child = queued;
      std::for_each(col + rowptr[order[done]], col + rowptr[order[done] + 1], visit);
      std::sort(order + first_child, order + queued, by_degree);
    }
  }
  std::reverse(order, order + n);
  return out;
}

const Provides<sparsel::reverse_cuthill_mckee, reverse_cuthill_mckee> kReverseCuthillMckee;

}  // namespace sparsel::cpu
