// Samples of a graph whose row i lists the neighbours of node i, in any order.
//
// All but random_walk need a context of the CPU back end. They check only the pointers and ids that
// they read, and their cost does not depend on the rest of the graph. The same `key` gives the same
// sample. One sample holds fewer than 2^31 nodes of a type, and has fewer than 2^16 hops.
#pragma once

#include <optional>
#include <vector>

#include "sparsel/context.h"
#include "sparsel/sparse.h"

namespace sparsel {

/// Walks of shape [starts, length + 1] on a square graph. One stays at a node without neighbours.
SPARSEL_EXPORT Array random_walk(Context& context, const Csr& graph, const View& start,
                                 int64_t length, uint64_t key);

struct WalkOptions {
  int64_t length;
  double p = 1;
  double q = 1;
  bool with_edges = false;
};

/// `edges` is [starts, length], with -1 where a walk stays, or has no columns unless it was wanted.
struct Walks {
  Array nodes;
  Array edges;
};

/// The walks of node2vec (Grover and Leskovec, 2016). After the first step, an edge back to the
/// node before weighs 1 / p, one to a neighbour of that node 1, and any other 1 / q. Indices may be
/// int32.
SPARSEL_EXPORT Walks biased_walk(Context& context, const Csr& graph, const View& start,
                                 const WalkOptions& options, uint64_t key);

/// Visits the nodes in random order, and pairs each free one with its first free neighbour, or with
/// that of the highest float64 `weight` that is not negative. A node's label is its pair's lower
/// id.
SPARSEL_EXPORT Array match_nodes(Context& context, const Csr& graph,
                                 const std::optional<View>& weight, uint64_t key);

/// The positions of up to counts[i] distinct entries of row rows[i], or all if that is negative.
SPARSEL_EXPORT Array sample_entries(Context& context, const View& rowptr, const View& rows,
                                    const View& counts, uint64_t key);

/// `count` columns of each of these rows, drawn with replacement, in shape [rows, count]. An empty
/// row gives its own id if the matrix of n columns is square, and is an error otherwise.
SPARSEL_EXPORT Array sample_columns(Context& context, const Csr& matrix, int64_t n,
                                    const View& rows, int64_t count, uint64_t key);

/// How many of a row's entries to take. Every subset, or with `replace` every entry in each draw,
/// is equally likely.
struct Fanout {
  int64_t count;  // All of them if negative.
  bool replace = false;
};

/// Row i belongs to nodes[i], `col` holds positions in `nodes`, and `edge` positions in the graph.
struct Block {
  Array rowptr;
  Array col;
  Array nodes;
  Array edge;
};

/// One hop from `rows` of any matrix. `nodes` lists those rows, then new columns as they turn up; a
/// column that is listed twice refers to the last copy. If `sorted`, each row's columns ascend.
///
///   rows {0: [5, 2], 2: [7]}, rows [2, 0], all  ->  nodes [2, 0, 7, 5], col [2, 3, 0]
SPARSEL_EXPORT Block sample_block(Context& context, const Csr& matrix, const View& rows,
                                  const Fanout& fanout, bool sorted, uint64_t key);

struct Relabelled {
  Array labels;
  Array nodes;
};

/// Numbers `ids` as sample_block numbers columns, after the `known` ones.
SPARSEL_EXPORT Relabelled relabel(Context& context, const View& ids, const View& known);

/// The entries of a square graph between `nodes`, by row, with their positions in `carried`. A node
/// that is listed twice has two rows, and its last copy as a column. If `sorted`, rows whose
/// columns ascend in the graph do so in the result.
SPARSEL_EXPORT CooArrays induced_subgraph(Context& context, const Csr& graph, const View& nodes,
                                          bool sorted);

/// A block-diagonal matrix. Block i spans nodes[ptr[i]] to nodes[ptr[i + 1] - 1], which ascend, and
/// its seed is nodes[root[i]].
struct EgoNetworks {
  Array rowptr;
  Array col;
  Array nodes;
  Array edge;
  Array ptr;
  Array root;
};

/// For each seed, the subgraph induced by a tree of draws of this depth. A node draws again each
/// time that it is drawn, a row no longer than the fanout is taken whole, and a negative fanout
/// takes nothing. A level of one tree may have 2^26 draws.
SPARSEL_EXPORT EgoNetworks sample_ego_networks(Context& context, const Csr& graph,
                                               const View& seeds, int64_t depth,
                                               const Fanout& fanout, uint64_t key);

// NOLINTBEGIN(readability-redundant-member-init): without `= {}`, GCC warns when one is left out.

/// Edges of one type: row i lists the sources of those that end in node i of the target type.
/// Its indices may be int32.
struct EdgeType {
  int64_t source;
  int64_t target;
  Csr incoming;

  /// For sample_neighbors: how many to take at each hop, all if negative.
  std::vector<int64_t> fanouts = {};

  /// For sample_neighbors: an int64 time for each edge, which counts in place of its source's.
  std::optional<View> time = std::nullopt;

  /// For sample_neighbors without times: a float32 or float64 for each edge. Successive draws are
  /// in proportion to it, and without replacement, edges of weight 0 come last.
  std::optional<View> weight = std::nullopt;
};

struct NodeType {
  View seeds;

  /// For sample_neighbors: an int64 time for each node.
  std::optional<View> time = std::nullopt;

  /// For sample_by_budget: how many nodes to add at each hop, all candidates if negative.
  std::vector<int64_t> quotas = {};

  /// For sample_neighbors: an int64 time for each seed, which counts in place of its own.
  std::optional<View> seed_time = std::nullopt;
};

// NOLINTEND(readability-redundant-member-init)

/// A plain graph has one type of each. Errors call a type by its position in these lists.
struct TypedGraph {
  std::vector<NodeType> node_types;
  std::vector<EdgeType> edge_types;
};

/// `nodes` has an array for each node type, seeds first. The next three have one for each edge
/// type: positions in the `nodes` of both ends, and in the graph.
struct TypedSample {
  std::vector<Array> nodes;
  std::vector<Array> source;
  std::vector<Array> target;
  std::vector<Array> edge;

  /// Of shape [node types + edge types, hops + 1]: how many of each a hop added. The seeds are hop
  /// 0, and edges that are found after the last hop count for none.
  Array counts;
};

/// How to draw among the edges that are early enough.
enum class InTime : uint8_t {
  kAnyOrder,  ///< Uniformly, which costs each whole row.
  kUniform,   ///< Likewise from rows that ascend in time, which are bisected.
  kLatest,    ///< The last ones of such rows.
};

struct NeighborOptions {
  int64_t hops;
  bool replace = false;

  /// Whether to return every edge between the sampled nodes, not the edges that were drawn.
  bool induced = false;

  /// Whether each seed gets its own copy of every node. `nodes` is then [n, 2]: the number of the
  /// seed, counted through all types, and the id.
  bool disjoint = false;

  InTime in_time = InTime::kAnyOrder;
};

/// At each hop, every node that the previous one added draws from its edges of each type. Edges
/// from a seed that is listed twice start at its first copy.
///
/// If some type has a `time`, each seed needs one and gets its own copy of every node. Draws are
/// then among the neighbours that are no later than that seed. A row that should ascend and does
/// not may lose edges, but is refused before it would give a later one.
SPARSEL_EXPORT TypedSample sample_neighbors(Context& context, const TypedGraph& graph,
                                            const NeighborOptions& options, uint64_t key);

/// HGSampling (Hu et al., 2020). Each sampled node spreads a budget of 1 over its neighbours of
/// each edge type, and each hop draws nodes in proportion to their squared budget, without
/// replacement. The result has the edges between the sampled nodes. Both steps look at a random 50
/// entries of a longer row. Edges from a seed that is listed twice start at its last copy.
SPARSEL_EXPORT TypedSample sample_by_budget(Context& context, const TypedGraph& graph, int64_t hops,
                                            uint64_t key);

}  // namespace sparsel
