// The samplers with one draw for each element of the result.
#include <array>

#include "cpu/backend.h"
#include "cpu/parallel.h"
#include "cpu/sampling/adjacency.h"
#include "ops/random.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kStepGrain = 2048;

/// Step s of walk w is draw w of random.fork(s).
void walk_abreast(const Adjacency graph, Random random, int64_t first, int64_t count,
                  int64_t length, const int64_t* start, int64_t* walks) {
  constexpr int64_t kStays = -1;
  std::array<int64_t, kWalksAbreast> nodes;
  std::array<int64_t, kWalksAbreast> edges;
  const auto path_of = [&](int64_t walk) { return walks + (first + walk) * (length + 1); };
  for (int64_t walk = 0; walk < count; ++walk) path_of(walk)[0] = nodes[walk] = start[first + walk];
  for (int64_t step = 0; step < length; ++step) {
    const Random draws = random.fork(step);
    for (int64_t walk = 0; walk < count; ++walk) {
      const Row row = graph.row(nodes[walk]);
      const int64_t edge = row.begin + draws.below(first + walk, row.length);
      graph.prefetch_neighbor(edge);
      edges[walk] = row.length == 0 ? kStays : edge;
    }
    for (int64_t walk = 0; walk < count; ++walk) {
      if (edges[walk] != kStays) nodes[walk] = graph.neighbor(edges[walk]);
      graph.prefetch_row(nodes[walk]);
      path_of(walk)[step + 1] = nodes[walk];
    }
  }
}

}  // namespace

Array random_walk(Context& context, const Csr& graph, const View& start, int64_t length,
                  uint64_t key) {
  const Random random(key);
  const Adjacency adjacency(graph, graph.rows());
  check_ids(context, "start", start, graph.rows());
  Array walks = context.allocate(DType::kInt64, {start.size(), length + 1});
  parallel_ranges(context, start.size(), kStepGrain / (length + 1),
                  [&](int64_t begin, int64_t end) {
                    for (; begin < end; begin += kWalksAbreast) {
                      walk_abreast(adjacency, random, begin, std::min(kWalksAbreast, end - begin),
                                   length, start.data<int64_t>(), walks.mutable_data<int64_t>());
                    }
                  });
  return walks;
}

Array sample_columns(Context& context, const Csr& matrix, int64_t n, const View& rows,
                     int64_t count, uint64_t key) {
  const Random random(key);
  const Adjacency adjacency(matrix, n);
  check_ids(context, "rows", rows, matrix.rows());
  Array columns = context.allocate(DType::kInt64, {rows.size(), count});
  if (count == 0) return columns;
  // Those of walks of one step, which is what a saved program calls in place of this.
  const Random draws = random.fork(0);
  parallel_ranges(context, rows.size(), kStepGrain / count, [&](int64_t begin, int64_t end) {
    const Adjacency graph = adjacency;
    for (int64_t at = begin; at < end; ++at) {
      const int64_t node = rows.data<int64_t>()[at];
      const Row row = graph.row(node);
      require(row.length > 0 || n == matrix.rows(), "row ", node,
              " is empty, and only in a square matrix can it stand for its own column");
      int64_t* out = columns.mutable_data<int64_t>() + at * count;
      for (int64_t draw = 0; draw < count; ++draw) {
        out[draw] = row.length > 0
                        ? graph.neighbor(row.begin + draws.below(at * count + draw, row.length))
                        : node;
      }
    }
  });
  return columns;
}

const Provides<sparsel::random_walk, random_walk> kRandomWalk;
const Provides<sparsel::sample_columns, sample_columns> kSampleColumns;

}  // namespace sparsel::cpu
