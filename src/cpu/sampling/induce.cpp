#include "cpu/sampling/induce.h"

#include <array>
#include <bit>

#include "cpu/parallel.h"

namespace sparsel::cpu {
namespace {

constexpr uint64_t kFilterBytesPerMember = 64;
constexpr int64_t kRowsAhead = 8;
constexpr int64_t kBatch = 512;

}  // namespace

// Most entries of a long row lead out of the sample. The filter drops nearly all of those without a
// branch, and the table is asked about the rest a batch at a time.
void Inducer::scan(const Adjacency& graph, const NodeTable& members, int64_t first, int64_t last,
                   std::vector<Found>& found) const {
  const Adjacency reader = graph;
  const uint8_t* filter = filter_.data();
  const int64_t mask = std::ssize(filter_) - 1;
  std::array<int64_t, 2 * kBatch> owners;
  std::array<int64_t, 2 * kBatch> edges;
  std::array<Found, 2 * kBatch> confirmed;
  int64_t waiting = 0;
  const auto confirm = [&] {
    int64_t kept = 0;
    for (int64_t at = 0; at < waiting; ++at) {
      const int64_t label = members.find(reader.neighbor(edges[at]));
      confirmed[kept] = {owners[at], label, edges[at]};
      kept += label != NodeTable::kAbsent ? 1 : 0;
    }
    found.insert(found.end(), confirmed.data(), confirmed.data() + kept);
    waiting = 0;
  };
  for (int64_t owner = first; owner < last; ++owner) {
    reader.prefetch_neighbor(rows_[std::min(owner + kRowsAhead, last - 1)].begin);
    const int64_t end = rows_[owner].begin + rows_[owner].length;
    for (int64_t edge = rows_[owner].begin; edge < end;) {
      for (const int64_t stop = std::min(edge + kBatch, end); edge < stop; ++edge) {
        const int64_t id = reader.neighbor(edge);
        owners[waiting] = owner;
        edges[waiting] = edge;
        waiting += filter[id & mask];
      }
      if (waiting >= kBatch) confirm();
    }
  }
  confirm();
}

void Inducer::induce(const Adjacency& graph, Ids owners, const NodeTable& members, EdgeList& out) {
  const uint64_t bytes = std::bit_ceil(std::min<uint64_t>(
      kFilterBytesPerMember * members.size(), static_cast<uint64_t>(members.highest()) + 1));
  filter_.assign(bytes, 0);
  for (const int64_t id : members.nodes().all()) filter_[id & (bytes - 1)] = 1;

  const int64_t count = std::ssize(owners);
  rows_.resize(count);
  work_.resize(count);
  int64_t work = 0;
  for (int64_t at = 0; at < count; ++at) {
    rows_[at] = graph.row(owners[at]);
    work_[at] = work;
    work += rows_[at].length;
  }

  const Chunks chunks(*context_, work);
  const auto first_row_from = [&](int64_t entry) {
    return std::lower_bound(work_.begin(), work_.end(), entry) - work_.begin();
  };
  found_.resize(chunks.count());
  parallel_tasks(*context_, chunks.count(), [&](int64_t chunk, int) {
    found_[chunk].clear();
    scan(graph, members, first_row_from(chunks.begin(chunk)), first_row_from(chunks.end(chunk)),
         found_[chunk]);
  });

  std::vector<int64_t> starts{0};
  for (const auto& found : found_) starts.push_back(starts.back() + std::ssize(found));
  int64_t* owner = out.owner.extend(starts.back());
  int64_t* neighbor = out.neighbor.extend(starts.back());
  int64_t* edge = out.edge.extend(starts.back());
  parallel_tasks(*context_, chunks.count(), [&](int64_t chunk, int) {
    int64_t at = starts[chunk];
    for (const Found& entry : found_[chunk]) {
      owner[at] = entry.owner;
      neighbor[at] = entry.label;
      edge[at++] = entry.edge;
    }
  });
}

}  // namespace sparsel::cpu
