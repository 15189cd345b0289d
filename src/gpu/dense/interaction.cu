// Both directions are one small product for each sample: x times its transpose, and the symmetric
// matrix of the pairs' gradients times x. One tile covers the 27 features of a usual DLRM, of which
// a BLAS's tiles would be mostly padding.
#include "gpu/backend.h"
#include "gpu/dense/steps.h"
#include "gpu/dense/values.h"
#include "gpu/loops/sorting.h"
#include "ops/divisor.h"
#include "ops/visit.h"

namespace sparsel::gpu {
namespace {

/// For each sample, out = left times right, or times its transpose.
struct SampleProducts {
  static constexpr int kTile = 32;
  static constexpr int kSide = 8;  // A block is a square of threads,
  static constexpr int kThreads = kSide * kSide;
  static constexpr int kEach = kTile / kSide;  // and each has a square of results.

  Elements left;
  Elements right;
  Elements out;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  bool transposes_right;
  Divisor by_row_tiles{static_cast<uint64_t>(ceil_div(rows, kTile))};
  Divisor by_column_tiles{static_cast<uint64_t>(ceil_div(columns, kTile))};
};

/// A line holds kTile steps of the sum. The padding keeps neighbouring lines in different banks.
template <class Scalar>
using StagedTile = Pack<Scalar, 4>[SampleProducts::kTile][SampleProducts::kTile / 4 + 1];

/// Copies the tile that starts at element `first`, with zeros past the `height` and `width` that
/// are left from there. Rows of the matrix become lines, or with `turns` its columns.
template <class Scalar>
SPARSEL_DEVICE void stage_tile(StagedTile<Scalar>& tile, const Elements& matrix, int64_t first,
                               int64_t stride, int64_t height, int64_t width, bool turns) {
  constexpr int kTile = SampleProducts::kTile;
  constexpr int kRowsAtOnce = SampleProducts::kThreads / kTile;
  constexpr int kDepth = 4;
  const int column = threadIdx.x % kTile;
  SPARSEL_NO_UNROLL
  for (int top = threadIdx.x / kTile; top < kTile; top += kDepth * kRowsAtOnce) {
    Elements::Fetched<1> fetched[kDepth]{};
    SPARSEL_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      const int row = top + i * kRowsAtOnce;
      if (row < height && column < width)
        fetched[i] = matrix.fetch<1>(first + row * stride + column);
    }
    SPARSEL_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      const int row = top + i * kRowsAtOnce;
      const int step = turns ? row : column;
      tile[turns ? column : row][step / 4].elements[step % 4] =
          matrix.decode<Scalar, 1>(fetched[i])[0];
    }
  }
}

template <class Scalar>
SPARSEL_KERNEL(SampleProducts::kThreads)
void multiply_samples(SampleProducts given) {
  constexpr int kTile = SampleProducts::kTile;
  constexpr int kSide = SampleProducts::kSide;
  constexpr int kEach = SampleProducts::kEach;
  __shared__ StagedTile<Scalar> tiles[2];
  const Divisor::Result across = given.by_column_tiles.divide(blockIdx.x);
  const Divisor::Result down = given.by_row_tiles.divide(across.quotient);
  const auto sample = static_cast<int64_t>(down.quotient);
  const auto row = static_cast<int64_t>(down.remainder * kTile);
  const auto column = static_cast<int64_t>(across.remainder * kTile);
  const int my_row = threadIdx.x / kSide;
  const int my_column = threadIdx.x % kSide;

  Scalar sums[kEach][kEach]{};
  for (int64_t done = 0; done < given.depth; done += kTile) {
    const int64_t steps = given.depth - done;
    stage_tile<Scalar>(tiles[0], given.left, (sample * given.rows + row) * given.depth + done,
                       given.depth, given.rows - row, steps, false);
    // A tile on the diagonal of x times its transpose has one factor twice.
    const bool is_shared = given.transposes_right && row == column;
    if (!is_shared) {
      const bool turns = !given.transposes_right;
      const int64_t stride = turns ? given.columns : given.depth;
      const int64_t first = sample * given.columns * given.depth +
                            (turns ? done * stride + column : column * stride + done);
      const int64_t lines = given.columns - column;
      stage_tile<Scalar>(tiles[1], given.right, first, stride, turns ? steps : lines,
                         turns ? lines : steps, turns);
    }
    device::sync_block();
    SPARSEL_NO_UNROLL
    for (int four = 0; four < kTile / 4 && four * 4 < steps; ++four) {
      Pack<Scalar, 4> rights[kEach];
      SPARSEL_UNROLL
      for (int j = 0; j < kEach; ++j)
        rights[j] = tiles[is_shared ? 0 : 1][my_column + j * kSide][four];
      SPARSEL_UNROLL
      for (int i = 0; i < kEach; ++i) {
        const Pack<Scalar, 4> left = tiles[0][my_row + i * kSide][four];
        SPARSEL_UNROLL
        for (int j = 0; j < kEach; ++j) {
          SPARSEL_UNROLL
          for (int k = 0; k < 4; ++k) sums[i][j] += left.elements[k] * rights[j].elements[k];
        }
      }
    }
    device::sync_block();
  }

  // The results pass through shared memory, so that a warp writes whole rows.
  const auto result = [&](int line, int at) -> Scalar& {
    return tiles[0][line][at / 4].elements[at % 4];
  };
  SPARSEL_UNROLL
  for (int i = 0; i < kEach; ++i) {
    SPARSEL_UNROLL
    for (int j = 0; j < kEach; ++j) result(my_row + i * kSide, my_column + j * kSide) = sums[i][j];
  }
  device::sync_block();
  const int lane = threadIdx.x % kTile;
  if (column + lane >= given.columns) return;
  SPARSEL_NO_UNROLL
  for (int line = threadIdx.x / kTile; line < kTile && row + line < given.rows;
       line += SampleProducts::kThreads / kTile) {
    given.out.write((sample * given.rows + row + line) * given.columns + column + lane,
                    Values<Scalar, 1>{{result(line, lane)}});
  }
}

void run_products(Call& call, const View& x, const SampleProducts& products) {
  constexpr int kTile = SampleProducts::kTile;
  constexpr int kThreads = SampleProducts::kThreads;
  const int64_t tiles =
      x.shape()[0] * ceil_div(products.rows, kTile) * ceil_div(products.columns, kTile);
  const Grid grid = grid_for(tiles * kThreads, kThreads);
  if (x.dtype() == DType::kFloat64) {
    launch<multiply_samples<double>>(call.stream(), grid, products);
  } else {
    launch<multiply_samples<float>>(call.stream(), grid, products);
  }
}

/// Element (i, j) of a sample is the sum of the gradients of the products (i, j) and (j, i).
template <class Scalar>
struct Symmetrize {
  SPARSEL_DEVICE void operator()(int64_t at) const {
    const Divisor::Result place = by_products.divide(at);
    const auto [i, j] = by_features.divide(place.remainder);
    const auto first = static_cast<int64_t>(place.quotient) * pairs;
    Scalar sum = 0;
    SPARSEL_NO_UNROLL
    for (int side = 0; side < 2; ++side) {
      const auto product = static_cast<int64_t>(side == 0 ? place.remainder : j * features + i);
      const int64_t end = starts != nullptr ? starts[product + 1] : product + 1;
      SPARSEL_NO_UNROLL
      for (int64_t use = starts != nullptr ? starts[product] : product; use < end; ++use) {
        sum += grad.read<Scalar, 1>(first + (starts != nullptr ? order[use] : use))[0];
      }
    }
    out[at] = sum;
  }

  Elements grad;
  int64_t pairs;
  int64_t features;
  /// The pairs that name each product. Without them, there is one for each.
  const int64_t* starts;
  Indices order;
  Scalar* out;
  Divisor by_features{static_cast<uint64_t>(features)};
  Divisor by_products{static_cast<uint64_t>(features * features)};
};

}  // namespace

Array interaction(Call& call, const View& x, const std::optional<View>& pairs) {
  const int64_t batch = x.shape()[0];
  const int64_t features = x.shape()[1];
  if (pairs) check_ids(call, "pairs", *pairs, features * features);
  Array out = call.context().allocate(x.dtype(), interaction_shape(x, pairs));
  if (out.size() == 0 || features == 0) return out;
  std::optional<Array> all;
  if (pairs) all = call.context().allocate(x.dtype(), {1, batch, features * features, 1});
  run_products(call, x,
               {.left = Elements(x),
                .right = Elements(x),
                .out = Elements(all ? *all : out),
                .rows = features,
                .depth = x.shape()[2],
                .columns = features,
                .transposes_right = true});
  if (pairs) {
    gather_rows(call, *all, View(pairs->data(), pairs->dtype(), {1, pairs->size()}), out);
  }
  return out;
}

Array interaction_grad(Call& call, const View& grad, const View& x,
                       const std::optional<View>& pairs) {
  const int64_t batch = x.shape()[0];
  const int64_t features = x.shape()[1];
  std::optional<Sorted> sorted;
  if (pairs) sorted = sort_ids(call, {call, "pairs", *pairs, features * features});
  Array out = call.context().allocate(x.dtype(), x.shape());
  if (out.size() == 0) return out;
  std::optional<Array> starts;
  if (pairs) starts = find_starts(call, sorted->keys, features * features);

  const Array weights = call.context().allocate(summed_as(x.dtype()), {batch, features, features});
  visit_dtype<float, double>(weights.dtype(), [&]<class Scalar>(Scalar) {
    for_each(call, weights.size(),
             Symmetrize<Scalar>{.grad = Elements(grad),
                                .pairs = grad.size() / batch,
                                .features = features,
                                .starts = pairs ? starts->data<int64_t>() : nullptr,
                                .order = pairs ? Indices(sorted->order) : Indices(std::nullopt),
                                .out = weights.mutable_data<Scalar>()});
  });
  run_products(call, x,
               {.left = Elements(weights),
                .right = Elements(x),
                .out = Elements(out),
                .rows = features,
                .depth = features,
                .columns = x.shape()[2],
                .transposes_right = false});
  return out;
}

const Provides<sparsel::interaction, interaction> kInteraction;
const Provides<sparsel::interaction_grad, interaction_grad> kInteractionGrad;

}  // namespace sparsel::gpu
