// Most entries of a long row lead out of the sample. A filter drops nearly all of those without a
// branch, and the table is asked only about the rest.
#include "cpu/sampling/induce.h"

#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "cpu/sampling/row_chunks.h"

namespace sparsel::cpu {
namespace {

constexpr uint64_t kFilterBytesPerMember = 64;
constexpr size_t kRowsInABatch = 32;
constexpr int64_t kEntriesInABatch = 1024;

}  // namespace

void Inducer::fill_filter(const NodeTable& members) {
  const uint64_t bytes = std::bit_ceil(std::min<uint64_t>(
      kFilterBytesPerMember * members.size(), static_cast<uint64_t>(members.highest()) + 1));
  filter_.assign(bytes, 0);
  uint8_t* filter = filter_.data();
  for (const int64_t id : members.nodes().all()) filter[id & (bytes - 1)] = 1;
}

void Inducer::scan(const Adjacency& graph, std::span<const Row> rows, Candidates& out) const {
  const Adjacency in_registers = graph;
  const uint8_t* filter = filter_.data();
  const int64_t mask = std::ssize(filter_) - 1;
  std::array<int64_t, 2 * kEntriesInABatch> batch;
  int64_t waiting = 0;
  out.edges.clear();
  out.pointers.resize(rows.size() + 1);
  for (size_t row = 0; row < rows.size(); ++row) {
    // Rows lie far apart. Asking for many at once overlaps the misses of cache and TLB.
    if (row % kRowsInABatch == 0) {
      for (const Row& next : rows.subspan(row, std::min(kRowsInABatch, rows.size() - row))) {
        graph.prefetch_neighbor(next.begin);
      }
    }
    const int64_t end = rows[row].begin + rows[row].length;
    for (int64_t edge = rows[row].begin; edge < end;) {
      for (const int64_t stop = std::min(edge + kEntriesInABatch, end); edge < stop; ++edge) {
        batch[waiting] = edge;
        waiting += filter[in_registers.neighbor(edge) & mask];
      }
      if (waiting < kEntriesInABatch) continue;
      out.edges.insert(out.edges.end(), batch.data(), batch.data() + std::exchange(waiting, 0));
    }
    out.pointers[row + 1] = std::ssize(out.edges) + waiting;
  }
  out.edges.insert(out.edges.end(), batch.data(), batch.data() + waiting);
}

void Inducer::induce(const Adjacency& graph, Ids owners, const NodeTable& members, EdgeList& out) {
  fill_filter(members);
  rows_.resize(owners.size());
  entries_before_.resize(owners.size() + 1);
  for (size_t at = 0; at < owners.size(); ++at) {
    rows_[at] = graph.row(owners[at]);
    entries_before_[at + 1] = entries_before_[at] + rows_[at].length;
  }
  const RowChunks chunks(*context_, entries_before_, kGrain);
  candidates_.resize(chunks.count());
  parallel_tasks(*context_, chunks.count(), [&](int64_t chunk, int) {
    scan(graph, {rows_.data() + chunks.begin(chunk), rows_.data() + chunks.end(chunk)},
         candidates_[chunk]);
  });

  std::vector<int64_t> starts{out.size()};
  for (const auto& found : candidates_) starts.push_back(starts.back() + std::ssize(found.edges));
  for (IdList* list : {&out.owner, &out.neighbor, &out.edge})
    list->extend(starts.back() - starts[0]);
  std::atomic<bool> all_are_members = true;
  parallel_tasks(*context_, chunks.count(), [&](int64_t chunk, int) {
    const auto& [pointers, edges] = candidates_[chunk];
    const int64_t count = std::ssize(edges);
    int64_t* neighbors = out.neighbor.data() + starts[chunk];
    std::copy(edges.begin(), edges.end(), out.edge.data() + starts[chunk]);
    graph.read_neighbors(edges.data(), count, neighbors);
    if (!members.find(neighbors, count)) all_are_members = false;
    int64_t* rows = out.owner.data() + starts[chunk];
    expand_rows(Indices(pointers), 0, count, rows);
    for (int64_t at = 0, first = chunks.begin(chunk); at < count; ++at) rows[at] += first;
  });
  if (!all_are_members) drop_absent(out, starts[0]);
}

}  // namespace sparsel::cpu
