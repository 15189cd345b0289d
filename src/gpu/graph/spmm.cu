// Picks the gather-and-reduce kernel for a product, and launches it.
#include "gpu/backend.h"
#include "gpu/graph/spmm.h"
#include "gpu/loops/gather_reduce.h"
#include "ops/visit.h"

namespace sparsel::gpu {
namespace {

struct Reduction {
  const Segments& segments;
  const View& mat;
  bool variant;
  Check pointer_check;
  void* out;
  int64_t* arg;
};

template <class Reducer, int Size>
void reduce_rows(Call& call, const Reduction& reduction) {
  using T = typename Reducer::T;
  const Segments& segments = reduction.segments;
  const DenseSizes sizes(reduction.mat);
  const Pointers pointers(segments.index, entry_count(segments, reduction.mat));
  const Tiling tiling = choose_tiling(pointers.rows + pointers.entries, sizes.width / Size);
  const Scratch<PathWord> path =
      map_path(call, pointers, reduction.pointer_check, tiling.blocks << tiling.block_bits);
  Scratch<Reducer> pieces(call.context(), sizes.batches * tiling.blocks * 2 * sizes.width);
  const void* weights = segments.value ? segments.value->data() : nullptr;
  const bool are_wide = segments.value && segments.value->dtype() != reduction.mat.dtype();
  const Gather<Reducer> gather{
      .pointers = pointers,
      .path = path.data(),
      .ids = Indices(segments.col),
      .weights = static_cast<const T*>(are_wide ? nullptr : weights),
      .wide_weights = static_cast<const float*>(are_wide ? weights : nullptr),
      .weight_order = Indices(segments.order),
      .id_check = call.check("col"),
      .order_check = call.check("order"),
      .table = reduction.mat.data<T>(),
      .table_rows = sizes.rows,
      .width = sizes.width,
      .variant = reduction.variant,
      .out = static_cast<T*>(reduction.out),
      .arg = reduction.arg,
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
void reduce_rows_in_vectors_if_possible(Call& call, const Reduction& reduction) {
  using T = typename Reducer::T;
  if constexpr (!std::is_integral_v<T>) {
    const DenseSizes sizes(reduction.mat);
    if (has_vector_rows(reduction.mat) &&
        std::max<int64_t>(sizes.rows, sizes.width * sizeof(T)) <= INT32_MAX) {
      return reduce_rows<Reducer, kVectorSize<T>>(call, reduction);
    }
  }
  reduce_rows<Reducer, 1>(call, reduction);
}

/// The result may have any shape of the right size. `arg` is null, or has room for as many.
Array reduce_to(Call& call, const Segments& segments, const View& mat, Reduce reduce,
                bool checks_pointers, const Shape& shape, int64_t* arg = nullptr) {
  Array out = call.context().allocate(mat.dtype(), shape);
  if (out.size() == 0) {
    if (checks_pointers)
      check_pointers(call, "rowptr", {segments.index, entry_count(segments, mat)});
    if (segments.col) check_ids(call, "col", *segments.col, mat.shape()[-2]);
    return out;
  }
  const Reduction reduction{segments,
                            mat,
                            reduce == Reduce::kMean || reduce == Reduce::kMin,
                            checks_pointers ? call.check("rowptr") : Check{},
                            out.mutable_data(),
                            arg};
  visit_number(mat.dtype(), [&]<class T>(T) {
    if (reduce == Reduce::kSum || reduce == Reduce::kMean) {
      reduce_rows_in_vectors_if_possible<Sum<T>>(call, reduction);
    } else if (reduce == Reduce::kProduct) {
      reduce_rows<Product<T>, 1>(call, reduction);  // Too rare to be built twice.
    } else if (arg != nullptr) {
      reduce_rows_in_vectors_if_possible<Extreme<T, true>>(call, reduction);
    } else {
      reduce_rows_in_vectors_if_possible<Extreme<T, false>>(call, reduction);
    }
  });
  return out;
}

}  // namespace

Array spmm(Call& call, const Segments& segments, const View& mat, Reduce reduce) {
  return reduce_to(call, segments, mat, reduce, true, with_rows(mat, segments.rows()));
}

Extremes spmm_with_arg(Call& call, const Segments& segments, const View& mat, Reduce reduce) {
  Array arg = call.context().allocate(DType::kInt64, with_rows(mat, segments.rows()));
  Array out =
      reduce_to(call, segments, mat, reduce, true, arg.shape(), arg.mutable_data<int64_t>());
  return {std::move(out), std::move(arg)};
}

Array reduce_groups(Call& call, const Segments& groups, const View& mat, Reduce reduce) {
  return reduce_to(call, groups, mat, reduce, false, with_rows(mat, groups.rows()));
}

Array sum_runs(Call& call, const View& ptr, const std::optional<View>& order, const View& terms,
               const Shape& shape) {
  const View column(terms.data(), terms.dtype(), {terms.size(), 1});
  return reduce_to(call, {ptr, order}, column, Reduce::kSum, true, shape);
}

const Provides<sparsel::spmm, spmm> kSpmm;
const Provides<sparsel::spmm_with_arg, spmm_with_arg> kSpmmWithArg;

}  // namespace sparsel::gpu
