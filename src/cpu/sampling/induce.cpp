// Most entries of a long row lead out of the sample. A filter drops nearly all of those without a
// branch, and the table is asked only about the rest.
#include "cpu/sampling/induce.h"

#include <array>
#include <atomic>
#include <bit>
#include <numeric>
#include <utility>

#include "cpu/sampling/row_chunks.h"

namespace sparsel::cpu {
namespace {

constexpr uint64_t kFilterBytesPerMember = 64;
constexpr int64_t kRowsInABatch = 32;
constexpr int64_t kEntriesInABatch = 1024;

}  // namespace

void Inducer::fill_filter(const NodeTable& members) {
  const uint64_t bytes = std::bit_ceil(std::min<uint64_t>(
      kFilterBytesPerMember * members.size(), static_cast<uint64_t>(members.highest()) + 1));
  filter_.assign(bytes, 0);
  uint8_t* filter = filter_.data();
  for (const int64_t id : members.nodes().all()) filter[id & (bytes - 1)] = 1;
}

void Inducer::scan(const Adjacency& graph, int64_t first, int64_t last,
                   std::vector<int64_t>& candidates) {
  const Adjacency in_registers = graph;
  const uint8_t* filter = filter_.data();
  const int64_t mask = std::ssize(filter_) - 1;
  std::array<int64_t, 2 * kEntriesInABatch> batch;
  int64_t waiting = 0;
  candidates.clear();
  for (int64_t row = first; row < last; ++row) {
    if ((row - first) % kRowsInABatch == 0) {
      for (int64_t next = row; next < std::min(row + kRowsInABatch, last); ++next) {
        graph.prefetch_neighbor(rows_[next].begin);
      }
    }
    const int64_t end = rows_[row].begin + rows_[row].length;
    for (int64_t edge = rows_[row].begin; edge < end;) {
      for (const int64_t stop = std::min(edge + kEntriesInABatch, end); edge < stop; ++edge) {
        batch[waiting] = edge;
        waiting += filter[in_registers.neighbor(edge) & mask];
      }
      if (waiting < kEntriesInABatch) continue;
      candidates.insert(candidates.end(), batch.data(), batch.data() + std::exchange(waiting, 0));
    }
    candidates_until_[row] = std::ssize(candidates) + waiting;
  }
  candidates.insert(candidates.end(), batch.data(), batch.data() + waiting);
}

void Inducer::induce(const Adjacency& graph, Ids owners, const NodeTable& members, EdgeList& out) {
  fill_filter(members);
  rows_.resize(owners.size());
  candidates_until_.resize(owners.size());
  entries_before_.resize(owners.size() + 1);
  for (size_t at = 0; at < owners.size(); ++at) {
    rows_[at] = graph.row(owners[at]);
    entries_before_[at + 1] = entries_before_[at] + rows_[at].length;
  }
  const RowChunks chunks(*context_, entries_before_, kGrain);
  candidates_.resize(chunks.count());
  parallel_tasks(*context_, chunks.count(), [&](int64_t chunk, int) {
    scan(graph, chunks.begin(chunk), chunks.end(chunk), candidates_[chunk]);
  });

  std::vector<int64_t> starts{out.size()};
  for (const auto& found : candidates_) starts.push_back(starts.back() + std::ssize(found));
  for (IdList* list : {&out.owner, &out.neighbor, &out.edge}) list->extend(starts.back() - starts[0]);
  std::atomic<bool> all_are_members = true;
  parallel_tasks(*context_, chunks.count(), [&](int64_t chunk, int) {
    const std::vector<int64_t>& edges = candidates_[chunk];
    const int64_t count = std::ssize(edges);
    int64_t* neighbors = out.neighbor.data() + starts[chunk];
    std::copy(edges.begin(), edges.end(), out.edge.data() + starts[chunk]);
    graph.read_neighbors(edges.data(), count, neighbors);
    if (!members.find(neighbors, count)) all_are_members = false;

    // Each row marks where it starts, and a running maximum spreads the marks.
    int64_t* rows = out.owner.data() + starts[chunk];
    std::fill_n(rows, count, 0);
    for (int64_t row = chunks.begin(chunk), start = 0; start < count; ++row) {
      rows[start] = row;
      start = candidates_until_[row];
    }
    std::partial_sum(rows, rows + count, rows, [](int64_t a, int64_t b) { return std::max(a, b); });
  });
  if (!all_are_members) drop_absent(out, starts[0]);
}

}  // namespace sparsel::cpu
