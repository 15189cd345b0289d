#include <algorithm>

#include "cpu/backend.h"
#include "cpu/dense/layer_kernels.h"
#include "cpu/parallel.h"
#include "cpu/simd/elements.h"
#include "cpu/simd_kernels.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kElementsInTask = 4 * kGrain;
constexpr int64_t kMinRowsInBlock = 16;
constexpr int64_t kMaxBlocks = 128;

int64_t rows_of(const View& x) { return x.size() == 0 ? 0 : x.size() / x.shape()[-1]; }

int64_t rows_in_task(const View& x) {
  return ceil_div(kElementsInTask, std::max<int64_t>(x.shape()[-1], 1));
}

/// Adds the blocks' rows of sums, which lie `stride` apart, in block order.
template <class T>
void add_blocks(Context& context, Accumulator<T>* sums, int64_t blocks, int64_t stride,
                const MutableView& out) {
  const int64_t grain = ceil_div(4 * kElementsInTask, blocks + 1);
  parallel_ranges(context, out.size(), grain, [&](int64_t begin, int64_t end) {
    for (int64_t block = 1; block < blocks; ++block) {
      for (int64_t at = begin; at < end; ++at) sums[at] += sums[block * stride + at];
    }
    for (int64_t at = begin; at < end; ++at) {
      common::store<1>(out.mutable_data<T>() + at, blocks > 0 ? sums[at] : 0);
    }
  });
}

}  // namespace

Array layer_norm(Context& context, const View& x, const View& gamma, const View& beta,
                 double epsilon) {
  const auto kernel = kernels().dense(x.dtype()).layer_norm;
  const int64_t row_bytes = gamma.size() * size_of(x.dtype());
  Array out = context.allocate(x.dtype(), x.shape());
  parallel_ranges(context, rows_of(x), rows_in_task(x), [&](int64_t begin, int64_t end) {
    kernel({.rows = end - begin,
            .width = gamma.size(),
            .epsilon = epsilon,
            .x = x.data<char>() + begin * row_bytes,
            .gamma = gamma.data(),
            .beta = beta.data(),
            .grad = nullptr,
            .sums = nullptr,
            .out = out.mutable_data<char>() + begin * row_bytes});
  });
  return out;
}

LayerNormGrads layer_norm_grad(Context& context, const View& grad, const View& x, const View& gamma,
                               double epsilon) {
  const auto kernel = kernels().dense(x.dtype()).layer_norm_grad;
  const int64_t rows = rows_of(x);
  const int64_t width = gamma.size();
  // The blocks depend on the shape alone, so the sums do not depend on the threads.
  const int64_t block_rows =
      std::max({kMinRowsInBlock, rows_in_task(x) / 2, ceil_div(rows, kMaxBlocks)});
  const int64_t blocks = ceil_div(rows, block_rows);
  const int64_t stride = ceil_div(2 * width, 16) * 16;  // No two blocks share a cache line.
  LayerNormGrads out{context.allocate(x.dtype(), x.shape()), context.allocate(x.dtype(), {width}),
                     context.allocate(x.dtype(), {width})};

  visit_float(x.dtype(), [&]<class T>(T) {
    Scratch<Accumulator<T>> sums(context, std::max<int64_t>(blocks, 1) * stride);
    parallel_tasks(context, blocks, [&](int64_t block, int) {
      const int64_t first = block * block_rows;
      kernel({.rows = std::min(block_rows, rows - first),
              .width = width,
              .epsilon = epsilon,
              .x = x.data<T>() + first * width,
              .gamma = gamma.data(),
              .beta = nullptr,
              .grad = grad.data<T>() + first * width,
              .sums = sums.data() + block * stride,
              .out = out.x.mutable_data<T>() + first * width});
    });
    add_blocks<T>(context, sums.data(), blocks, stride, out.gamma);
    add_blocks<T>(context, sums.data() + width, blocks, stride, out.beta);
  });
  return out;
}

const Provides<sparsel::layer_norm, layer_norm> kLayerNorm;
const Provides<sparsel::layer_norm_grad, layer_norm_grad> kLayerNormGrad;

}  // namespace sparsel::cpu
