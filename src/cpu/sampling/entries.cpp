#include "cpu/backend.h"
#include "cpu/sampling/chooser.h"
#include "cpu/sampling/row_chunks.h"

namespace sparsel::cpu {

Array sample_entries(Context& context, const View& rowptr, const View& given, const View& counts,
                     uint64_t key) {
  const Adjacency graph({rowptr, View(nullptr, DType::kInt64, {INT64_MAX / 16})}, 0);
  const Array nodes = checked_ids(context, "rows", given, rowptr.size() - 1);
  std::vector<Row> rows(nodes.size());
  std::vector<int64_t> ends(nodes.size() + 1);
  for (int64_t at = 0; at < nodes.size(); ++at) {
    rows[at] = graph.row(nodes.data<int64_t>()[at]);
    ends[at + 1] = ends[at] + Rule{counts.data<int64_t>()[at]}.picks(rows[at].length);
    require(ends[at + 1] < int64_t{1} << 58, "a sample cannot have ", ends[at + 1], " entries");
  }
  Array out = allocate<int64_t>(context, ends.back());
  const RowChunks chunks(context, ends, kGrain);
  parallel_tasks(context, chunks.count(), [&](int64_t chunk, int) {
    Chooser chooser;
    for (int64_t at = chunks.begin(chunk), end = chunks.end(chunk); at < end; ++at) {
      chooser.choose(rows[at], {ends[at + 1] - ends[at]}, Random(key).fork(at),
                     out.mutable_data<int64_t>() + ends[at]);
    }
  });
  return out;
}

const Provides<sparsel::sample_entries, sample_entries> kSampleEntries;

}  // namespace sparsel::cpu
