// The operators that take one step from a list of nodes.
#include "cpu/backend.h"
#include "cpu/sampling/draw.h"
#include "cpu/sampling/induce.h"

namespace sparsel::cpu {
namespace {

CooArrays finish(Context& context, EdgeList edges, bool sort, int64_t m, int64_t n) {
  CooArrays found{std::move(edges.owner).finish(), std::move(edges.neighbor).finish(),
                  std::move(edges.edge).finish()};
  if (!sort) return found;
  return kernel_of<sort_coo>(context)(context, {found.row, found.col}, {found.carried}, m, n);
}

Array copy_of(Context& context, Ids ids) {
  IdList copy(context);
  copy.append(ids);
  return std::move(copy).finish();
}

}  // namespace

Block sample_block(Context& context, const Csr& matrix, const View& given_rows,
                   const Fanout& fanout, bool sorted, uint64_t key) {
  const Random random(key);
  const Adjacency adjacency(matrix, kAnyId);
  const Array rows = checked_ids(context, "rows", given_rows, matrix.rows());
  Drawer drawer(context);
  EdgeList edges(context);
  drawer.draw(adjacency, ids_of(rows), 0, {fanout.count, fanout.replace}, random, edges);
  NodeTable table(context, NodeTable::Repeat::kLast);
  table.reset(ids_of(rows));
  table.label(edges.neighbor.data(), edges.size());
  CooArrays entries = finish(context, std::move(edges), sorted, rows.size(), table.size());
  return {copy_of(context, drawer.pointers()), std::move(entries.col), std::move(table).finish(),
          std::move(entries.carried)};
}

Relabelled relabel(Context& context, const View& ids, const View& known) {
  Array labels = copy_of(context, ids_of(ids));
  check_ids(context, "ids", labels, kAnyId);
  NodeTable table(context, NodeTable::Repeat::kLast);
  table.reset(ids_of(checked_ids(context, "known", known, kAnyId)));
  table.label(labels.mutable_data<int64_t>(), labels.size());
  return {std::move(labels), std::move(table).finish()};
}

CooArrays induced_subgraph(Context& context, const Csr& graph, const View& given_nodes,
                           bool sorted) {
  const Adjacency adjacency(graph, graph.rows());
  const Array nodes = checked_ids(context, "nodes", given_nodes, graph.rows());
  const Ids ids = ids_of(nodes);
  NodeTable table(context, NodeTable::Repeat::kLast);
  table.reset(ids);
  EdgeList edges(context);
  Inducer(context).induce(adjacency, ids, table, edges);
  const bool sort = sorted && !std::is_sorted(ids.begin(), ids.end());
  return finish(context, std::move(edges), sort, nodes.size(), nodes.size());
}

const Provides<sparsel::sample_block, sample_block> kSampleBlock;
const Provides<sparsel::relabel, relabel> kRelabel;
const Provides<sparsel::induced_subgraph, induced_subgraph> kInducedSubgraph;

}  // namespace sparsel::cpu
