// The samplers behind include/sparsel/sampling.h, for arguments of checked dtypes and shapes.
#pragma once

#include "ops/random.h"
#include "sparsel/sampling.h"

namespace sparsel::cpu {

Array random_walk(Context& context, const Csr& graph, const View& start, int64_t length,
                  Random random);
Array sample_columns(Context& context, const Csr& matrix, int64_t n, const View& rows,
                     int64_t count, Random random);
Block sample_block(Context& context, const Csr& matrix, const View& rows, const Fanout& fanout,
                   bool sorted, Random random);
Relabelled relabel(Context& context, const View& ids, const View& known);
CooArrays induced_subgraph(Context& context, const Csr& graph, const View& nodes, bool sorted);
EgoNetworks sample_ego_networks(Context& context, const Csr& graph, const View& seeds,
                                int64_t depth, const Fanout& fanout, Random random);
TypedSample sample_neighbors(Context& context, const TypedGraph& graph,
                             const NeighborOptions& options, Random random);
TypedSample sample_by_budget(Context& context, const TypedGraph& graph, int64_t hops,
                             Random random);

}  // namespace sparsel::cpu
