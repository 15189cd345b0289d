// The operators that read table rows in the order of the ids.
#include "gpu/backend.h"
#include "gpu/tables/layout.h"
#include "gpu/tables/pool.h"

namespace sparsel::gpu {
namespace {

/// The rows that one feature's entries name.
struct TableTerms {
  SPARSEL_DEVICE Term operator()(int64_t entry) const {
    const int64_t id = ids[entry];
    const float weight = weights != nullptr ? weights[entry] : 1;
    return {is_valid_id(id, rows) ? first_row + id * stride : nullptr, weight};
  }

  Indices ids;
  const float* weights;
  const char* first_row;
  int64_t rows;
  int stride;
};

SPARSEL_DEVICE Sums sum_rows(const Layout& layout, const Pool& pool, const Feature& feature,
                             const Share& share, int first) {
  const TableTerms terms{layout.ids, layout.weights, layout.first_row(feature), feature.rows,
                         feature.stride};
  const auto sum_by = [&](const auto& reader) {
    return pool.sum_entries(reader, terms, share, first, feature.width);
  };
  if (!feature.in_quads) return sum_by(ElementReader{feature.format, feature.width, layout.decode});
  switch (feature.format) {
    case RowFormat::kFloat32:
      return sum_by(QuadReader<RowFormat::kFloat32>{layout.decode});
    case RowFormat::kFloat16:
      return sum_by(QuadReader<RowFormat::kFloat16>{layout.decode});
    case RowFormat::kBFloat16:
      return sum_by(QuadReader<RowFormat::kBFloat16>{layout.decode});
    case RowFormat::kFloat8:
      return sum_by(QuadReader<RowFormat::kFloat8>{layout.decode});
    case RowFormat::kInt8:
      return sum_by(QuadReader<RowFormat::kInt8>{layout.decode});
    case RowFormat::kInt4:
      return sum_by(QuadReader<RowFormat::kInt4>{layout.decode});
    default:
      return sum_by(QuadReader<RowFormat::kInt2>{layout.decode});
  }
}

/// Each group takes a chunk if `of_chunks`, and else a bag. One kernel does both, to halve the
/// code.
SPARSEL_KERNEL(kPoolThreads, kPoolBlocks)
void pool_bags(Layout layout, Pool pool, bool of_chunks, void* out, DType dtype) {
  const int64_t group = pool.group();
  if (group >= (of_chunks ? pool.slots : layout.bags)) return;
  const int64_t chunk_start = group * Pool::kChunk;
  const Bag bag = layout.bag(of_chunks ? layout.offsets.row_of(chunk_start) : group);
  const Feature feature = layout.features[bag.feature];
  const int width = feature.width;
  const Share share = of_chunks ? pool.chunk_at(chunk_start, bag.end, width)
                                : pool.share(bag.begin, bag.end, width);
  if (of_chunks && share.head == 0) return;
  // This also brings the ids into the cache.
  for (int at = pool.lane(); at < share.own_entries(); at += pool.lanes()) {
    layout.accept(share.own_entry(at), bag.feature, feature.rows);
  }
  if (bag.place < 0) return;

  for (int first = pool.lane() * kQuad; first < width; first += pool.tile_width()) {
    Sums sums = sum_rows(layout, pool, feature, share, first);
    if (of_chunks) {
      pool.store_chunk(sums, share, first, width);
      continue;
    }
    pool.add_chunks(sums, share, first, width);
    SPARSEL_UNROLL
    for (int part = 0; part < Sums::kParts; ++part) {
      const int column = pool.column_of(first, part);
      if (column >= width) break;
      if (layout.pooling == Pooling::kMean && share.end - share.begin > 1) {
        SPARSEL_UNROLL
        for (float& sum : sums.parts[part].elements)
          sum /= static_cast<float>(share.end - share.begin);
      }
      store_quad(out, dtype, bag.place + column, width - column, sums.parts[part]);
    }
  }
}

/// Each group takes an entry.
SPARSEL_KERNEL(kBlockThreads, 4)
void dot_rows(Layout layout, RowFinder finder, DType table_dtype, int lane_bits, const float* grad,
              float* out) {
  const int64_t entry = thread_index() >> lane_bits;
  const int lanes = 1 << lane_bits;
  const int lane = threadIdx.x & (lanes - 1);
  const bool exists = entry < layout.offsets.entries;
  float total = 0;
  if (exists && layout.bags > 0) {
    const Bag bag = layout.bag_of(entry, finder);
    const Feature feature = layout.features[bag.feature];
    if (layout.accept(entry, bag.feature, feature.rows) && bag.place >= 0) {
      const char* row = layout.first_row(feature) + layout.ids[entry] * feature.stride;
      const ElementReader packed{feature.format, feature.width, layout.decode};
      for (int column = lane * kQuad; column < feature.width; column += lanes * kQuad) {
        const int left = feature.width - column;
        const Quad elements = table_dtype == DType::kUInt8
                                  ? packed.load(row, column)
                                  : load_quad(row, table_dtype, column, left);
        const Quad incoming = load_quad(grad + bag.place + column, left);
        SPARSEL_UNROLL
        for (int i = 0; i < kQuad; ++i) total += elements.elements[i] * incoming.elements[i];
      }
      total *= layout.factor(bag);
    }
  }
  total = across_lanes(total, lanes, [](float a, float b) { return a + b; });
  if (exists && lane == 0) out[entry] = total;
}

}  // namespace

Array lookup(Call& call, const Tables& tables, const Bags& bags, int64_t size, DType dtype) {
  const LayoutMemory described(call, tables, bags, size);
  const Layout& layout = described.layout();
  Array out = call.context().allocate(dtype, lookup_shape(tables, bags, size));
  if (layout.bags == 0) return out;
  const PoolMemory memory(call, bags.pooling == Pooling::kNone ? 0 : bags.ids.size(),
                          described.mean_width());
  const Pool& pool = memory.pool();
  if (pool.slots > 0) {
    launch<pool_bags>(call.stream(), pool.grid(pool.slots), layout, pool, true, out.mutable_data(),
                      dtype);
  }
  launch<pool_bags>(call.stream(), pool.grid(layout.bags), layout, pool, false, out.mutable_data(),
                    dtype);
  return out;
}

Array lookup_weights_grad(Call& call, const Tables& tables, const Bags& bags, const View& grad) {
  const LayoutMemory described(call, tables, bags, grad.shape()[-1]);
  const Layout& layout = described.layout();
  Array out = allocate<float>(call.context(), bags.ids.size());
  const RowMap map(call, layout.offsets);
  const int lane_bits = lane_bits_for(described.mean_width());
  launch<dot_rows>(call.stream(), grid_for(out.size() << lane_bits), layout, map.finder(),
                   tables.weights.dtype(), lane_bits, grad.data<float>(),
                   out.mutable_data<float>());
  return out;
}

const Provides<sparsel::lookup, lookup> kLookup;
const Provides<sparsel::lookup_weights_grad, lookup_weights_grad> kLookupWeightsGrad;

}  // namespace sparsel::gpu
