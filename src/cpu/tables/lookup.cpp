// The operators that read table rows in the order of the ids.
#include <algorithm>
#include <vector>

#include "cpu/backend.h"
#include "cpu/parallel.h"
#include "cpu/tables/layout.h"
#include "cpu/tables/pooling.h"
#include "ops/shapes.h"
#include "ops/tables/row_formats.h"

namespace sparsel::cpu {
namespace {

/// Reads a feature's table by the ids, without weights and as a sum.
Piece piece_of(const Tables& tables, const Bags& bags, const Feature& feature, int64_t first_row,
               int64_t end_row) {
  const int bits = element_bits(feature.format);
  const Table table{tables.weights.data<char>() + feature.start * size_of(tables.weights.dtype()),
                    feature.rows, packed_bytes(feature.width, bits) * 8 / bits};
  const Gather gather{table, Indices(bags.ids).raw(), nullptr, {}, bags.ids.size(), Reduce::kSum};
  return {first_row, end_row, feature.format,
          Pool{gather, feature.stride, tables.packing ? tables.packing->float8 : Float8Format{}}};
}

void run(Context& context, const Layout& layout, const RowWalk& walk,
         const std::vector<Piece>& pieces) {
  pool_pieces(context, walk, pieces, [&](int64_t piece, int64_t begin, int64_t end) {
    layout.check_ids(layout.blocks()[piece].feature, begin, end);
  });
}

}  // namespace

Array lookup(Context& context, const Tables& tables, const Bags& bags, int64_t size, DType dtype) {
  const Shape shape = lookup_shape(tables, bags, size);
  const Layout layout(context, tables, bags, size, Layout::Use::kForward);
  Array out = context.allocate(dtype, shape);
  std::vector<Piece> pieces;
  std::vector<RowStore> stores;
  pieces.reserve(layout.blocks().size());
  stores.reserve(layout.blocks().size());  // The pieces point into it.
  for (const BagBlock& block : layout.blocks()) {
    const Feature& feature = layout.features()[block.feature];
    Piece& piece =
        pieces.emplace_back(piece_of(tables, bags, feature, block.first_bag, block.end_bag));
    Gather& gather = piece.pool.gather;
    if (bags.weights) gather.weights = bags.weights->data();
    if (bags.pooling == Pooling::kMean) gather.reduce = Reduce::kMean;
    if (dtype == DType::kFloat32 && gather.table.width == feature.width) {
      piece.out = out.mutable_data<float>() + block.out_start;
      piece.out_stride = block.out_stride;
    } else {
      stores.push_back({out.mutable_data<char>() + block.out_start * size_of(dtype),
                        block.first_bag, block.out_stride, feature.width});
      piece.sink = {embedding_kernels().store_kernel(dtype), &stores.back()};
    }
  }
  run(context, layout, RowWalk(layout.ptr(), bags.ids.size(), layout.length_bits()), pieces);
  return out;
}

Array lookup_weights_grad(Context& context, const Tables& tables, const Bags& bags,
                          const View& grad) {
  const Layout layout(context, tables, bags, grad.shape()[-1]);
  const int64_t entries = bags.ids.size();
  const Indices ptr(layout.ptr());
  Array out = allocate<float>(context, entries);
  std::fill_n(out.mutable_data<float>(), entries, 0.0F);  // For tables of width 0.
  Scratch<int64_t> places(context, entries);
  Scratch<float> factors(context, entries);

  std::vector<Piece> pieces;
  std::vector<RowDot> dots;
  dots.reserve(layout.blocks().size());  // The pieces point into it.
  for (const BagBlock& block : layout.blocks()) {
    const Feature& feature = layout.features()[block.feature];
    const int64_t first = ptr[block.first_bag];
    const int64_t last = ptr[block.end_bag];
    parallel_ranges(context, last - first, kGrain, [&](int64_t begin, int64_t end) {
      layout.locate(block, first + begin, first + end, &places[first + begin],
                    &factors[first + begin]);
    });
    dots.push_back({grad.data<float>(), places.data(), out.mutable_data<float>(), feature.width});
    Piece& piece = pieces.emplace_back(piece_of(tables, bags, feature, first, last));
    piece.pool.gather.weights = factors.data();
    piece.sink = {embedding_kernels().dot, &dots.back()};
  }
  const Array each_id_alone = unit_pointers(context, entries);
  run(context, layout, RowWalk(each_id_alone, entries, 1), pieces);
  return out;
}

const Provides<sparsel::lookup, lookup> kLookup;
const Provides<sparsel::lookup_weights_grad, lookup_weights_grad> kLookupWeightsGrad;

}  // namespace sparsel::cpu
