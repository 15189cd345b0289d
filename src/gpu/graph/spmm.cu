// Picks the gather-and-reduce kernel for a product, and launches it.
#include "gpu/loops/gather_reduce.h"
#include "gpu/operators.h"
#include "ops/visit.h"

namespace sparsel::gpu {
namespace {

struct Product {
  const Segments& segments;
  const View& mat;
  bool variant;
  Check pointer_check;
  Extremes& result;
};

template <class Reducer, int Size>
void reduce_rows(Call& call, const Product& product) {
  using T = typename Reducer::T;
  const Segments& segments = product.segments;
  const DenseSizes sizes(product.mat);
  const Pointers pointers(segments.rowptr, entry_count(segments, product.mat));
  const Tiling tiling = choose_tiling(pointers.rows + pointers.entries, sizes.width / Size);
  const Scratch<PathWord> path =
      map_path(call, pointers, product.pointer_check, tiling.blocks << tiling.block_bits);
  Scratch<Reducer> pieces(call.context(), sizes.batches * tiling.blocks * 2 * sizes.width);
  const void* weights = segments.value ? segments.value->data() : nullptr;
  const bool are_wide = segments.value && segments.value->dtype() != product.mat.dtype();
  const Gather<Reducer> gather{
      .pointers = pointers,
      .path = path.data(),
      .ids = Indices(segments.col),
      .weights = static_cast<const T*>(are_wide ? nullptr : weights),
      .wide_weights = static_cast<const float*>(are_wide ? weights : nullptr),
      .weight_order = Indices(segments.order),
      .id_check = call.check("col"),
      .order_check = call.check("order"),
      .table = product.mat.data<T>(),
      .table_rows = sizes.rows,
      .width = sizes.width,
      .variant = product.variant,
      .out = product.result.out.mutable_data<T>(),
      .arg = product.result.arg.mutable_data<int64_t>(),
      .pieces = pieces.data(),
      .tiling = tiling};

  constexpr int64_t kGridLimit = 65535;  // Of the second and third dimension.
  const int64_t tiles = ceil_div(sizes.width, Size << tiling.lane_bits);
  for (int64_t batch = 0; batch < sizes.batches; batch += kGridLimit) {
    for (int64_t tile = 0; tile < tiles; tile += kGridLimit) {
      Grid grid{.blocks = dim3(tiling.blocks, std::min(tiles - tile, kGridLimit),
                               std::min(sizes.batches - batch, kGridLimit)),
                .threads = kGatherThreads,
                .shared_bytes = GatherBlock<Reducer, Size>::shared_bytes(tiling),
                .early = true};
      launch<gather_reduce<Reducer, Size>>(call.stream(), grid, gather, tile, batch);
      grid.blocks.x = ceil_div(tiling.blocks << tiling.lane_bits, kBlockThreads);
      grid.threads = kBlockThreads;
      grid.shared_bytes = 0;
      launch<join_blocks<Reducer, Size>>(call.stream(), grid, gather, tile, batch);
    }
  }
}

template <class Reducer>
void reduce_rows_in_vectors_if_possible(Call& call, const Product& product) {
  using T = typename Reducer::T;
  if constexpr (!std::is_integral_v<T>) {
    const DenseSizes sizes(product.mat);
    if (has_vector_rows(product.mat) &&
        std::max<int64_t>(sizes.rows, sizes.width * sizeof(T)) <= INT32_MAX) {
      return reduce_rows<Reducer, kVectorSize<T>>(call, product);
    }
  }
  reduce_rows<Reducer, 1>(call, product);
}

/// Fills `result`, whose arrays have the right number of elements.
void reduce_into(Call& call, const Segments& segments, const View& mat, Reduce reduce,
                 bool checks_pointers, Extremes& result) {
  if (result.out.size() == 0) {
    if (checks_pointers)
      check_pointers(call, "rowptr", {segments.rowptr, entry_count(segments, mat)});
    if (segments.col) check_ids(call, "col", *segments.col, mat.shape()[-2]);
    return;
  }
  const Product product{segments, mat, reduce == Reduce::kMean || reduce == Reduce::kMin,
                        checks_pointers ? call.check("rowptr") : Check{}, result};
  visit_number(mat.dtype(), [&]<class T>(T) {
    if (reduce == Reduce::kSum || reduce == Reduce::kMean) {
      reduce_rows_in_vectors_if_possible<Sum<T>>(call, product);
    } else if (result.arg.size() > 0) {
      reduce_rows_in_vectors_if_possible<Extreme<T, true>>(call, product);
    } else {
      reduce_rows_in_vectors_if_possible<Extreme<T, false>>(call, product);
    }
  });
}

}  // namespace

Extremes spmm(Call& call, const Segments& segments, const View& mat, Reduce reduce, bool with_arg) {
  const Shape shape = with_rows(mat, segments.rows());
  Extremes result{call.context().allocate(mat.dtype(), shape),
                  call.context().allocate(DType::kInt64, with_arg ? shape : Shape{0})};
  reduce_into(call, segments, mat, reduce, true, result);
  return result;
}

Array reduce_groups(Call& call, const Segments& groups, const View& mat, Reduce reduce,
                    const Shape& shape) {
  Extremes result{call.context().allocate(mat.dtype(), shape),
                  allocate<int64_t>(call.context(), 0)};
  reduce_into(call, groups, mat, reduce, false, result);
  return std::move(result.out);
}

Array sum_runs(Call& call, const View& ptr, const std::optional<View>& order, const View& terms,
               const Shape& shape) {
  Extremes result{call.context().allocate(terms.dtype(), shape),
                  allocate<int64_t>(call.context(), 0)};
  const View column(terms.data(), terms.dtype(), {terms.size(), 1});
  reduce_into(call, {ptr, order}, column, Reduce::kSum, true, result);
  return std::move(result.out);
}

}  // namespace sparsel::gpu
