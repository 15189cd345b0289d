#include <deque>

#include "cpu/backend.h"
#include "cpu/parallel.h"
#include "cpu/sampling/draw.h"
#include "cpu/sampling/induce.h"

namespace sparsel::cpu {
namespace {

// A tree's levels can grow without end in the smallest graph.
constexpr int64_t kMaxDrawsInALevel = int64_t{1} << 26;

/// Where one seed's network lies in its worker's lists.
struct Network {
  int worker;
  int64_t first_node;
  int64_t nodes;
  int64_t first_edge;
  int64_t edges;
};

/// Builds networks one after another, on one thread and in memory of its own.
class Worker {
 public:
  Network build(const Adjacency& graph, int64_t seed, int64_t depth, Rule rule, Random random) {
    const Ids root(&seed, 1);
    table_.reset(root);
    level_.resize(0);
    level_.append(root);
    for (int64_t hop = 0; hop < depth && level_.size() > 0; ++hop) {
      drawn_.resize(0);
      drawer_.draw(graph, level_.all(), 0, rule, random.fork(hop), drawn_, {}, kMaxDrawsInALevel);
      level_.resize(0);
      level_.append(drawn_.neighbor.all());
      table_.label(drawn_.neighbor.data(), drawn_.size());
    }

    Network network{0, nodes_.size(), table_.size(), edges_.size(), 0};
    nodes_.append(table_.nodes().all());
    std::sort(nodes_.data() + network.first_node, nodes_.data() + nodes_.size());
    table_.reset(nodes_.from(network.first_node));
    inducer_.induce(graph, table_.nodes().all(), table_, edges_);
    network.edges = edges_.size() - network.first_edge;
    return network;
  }

  /// Writes a network's share of all but `ptr`, from these positions on. Returns its seed's.
  int64_t write(const Network& network, int64_t seed, int64_t node_base, int64_t edge_base,
                EgoNetworks& out) const {
    const Ids nodes = nodes_.from(network.first_node).first(network.nodes);
    const Ids owners = edges_.owner.from(network.first_edge);
    const Ids labels = edges_.neighbor.from(network.first_edge);
    const Ids edges = edges_.edge.from(network.first_edge);
    std::copy(nodes.begin(), nodes.end(), out.nodes.mutable_data<int64_t>() + node_base);
    std::copy_n(edges.begin(), network.edges, out.edge.mutable_data<int64_t>() + edge_base);

    int64_t* col = out.col.mutable_data<int64_t>() + edge_base;
    int64_t* row_ends = out.rowptr.mutable_data<int64_t>() + node_base + 1;
    std::fill_n(row_ends, network.nodes, edge_base);
    for (int64_t at = 0, count = network.edges; at < count; ++at) {
      col[at] = node_base + labels[at];
      row_ends[owners[at]] = edge_base + at + 1;
    }
    for (int64_t row = 1; row < network.nodes; ++row) {  // An empty row ends where the last did.
      row_ends[row] = std::max(row_ends[row], row_ends[row - 1]);
    }
    return node_base + (std::lower_bound(nodes.begin(), nodes.end(), seed) - nodes.begin());
  }

 private:
  HostContext heap_{1};
  Drawer drawer_{heap_};
  Inducer inducer_{heap_};
  NodeTable table_{heap_};
  IdList level_{heap_};
  EdgeList drawn_{heap_};
  IdList nodes_{heap_};
  EdgeList edges_{heap_};
};

}  // namespace

EgoNetworks sample_ego_networks(Context& context, const Csr& graph, const View& given_seeds,
                                int64_t depth, const Fanout& fanout, uint64_t key) {
  const Random random(key);
  const Adjacency adjacency(graph, graph.rows());
  const Array seeds = checked_ids(context, "seeds", given_seeds, graph.rows());
  const Ids ids = ids_of(seeds);
  const int64_t count = seeds.size();
  const Rule rule{std::max<int64_t>(fanout.count, 0), fanout.replace, true};

  std::deque<Worker> workers(worker_count(context, count));
  std::vector<Network> networks(count);
  parallel_tasks(context, count, [&](int64_t at, int worker) {
    networks[at] = workers[worker].build(adjacency, ids[at], depth, rule, random.fork(at));
    networks[at].worker = worker;
  });

  Array pointers = allocate<int64_t>(context, count + 1);
  auto* node_bases = pointers.mutable_data<int64_t>();
  std::vector<int64_t> edge_bases(count + 1);
  node_bases[0] = 0;
  for (int64_t at = 0; at < count; ++at) {
    node_bases[at + 1] = node_bases[at] + networks[at].nodes;
    edge_bases[at + 1] = edge_bases[at] + networks[at].edges;
  }
  EgoNetworks out{allocate<int64_t>(context, node_bases[count] + 1),
                  allocate<int64_t>(context, edge_bases[count]),
                  allocate<int64_t>(context, node_bases[count]),
                  allocate<int64_t>(context, edge_bases[count]),
                  std::move(pointers),
                  allocate<int64_t>(context, count)};
  out.rowptr.mutable_data<int64_t>()[0] = 0;
  parallel_tasks(context, count, [&](int64_t at, int) {
    out.root.mutable_data<int64_t>()[at] = workers[networks[at].worker].write(
        networks[at], ids[at], node_bases[at], edge_bases[at], out);
  });
  return out;
}

const Provides<sparsel::sample_ego_networks, sample_ego_networks> kSampleEgoNetworks;

}  // namespace sparsel::cpu
