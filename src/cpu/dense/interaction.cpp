#include <algorithm>

#include "cpu/backend.h"
#include "cpu/dense/layer_kernels.h"
#include "cpu/indices.h"
#include "cpu/parallel.h"
#include "ops/shapes.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kProductsInTask = int64_t{1} << 19;

/// The products are symmetric, so each pair is read from the lower triangle.
Scratch<Pair> lower_pairs(Context& context, const std::optional<View>& pairs, int64_t count,
                          int64_t features) {
  Scratch<Pair> lower(context, count);
  for (int64_t at = 0; at < count; ++at) {
    const int64_t position = pairs ? confined(Indices(*pairs)[at], features * features) : at;
    const auto i = static_cast<int32_t>(position / features);
    const auto j = static_cast<int32_t>(position % features);
    lower[at] = {std::max(i, j), std::min(i, j)};
  }
  return lower;
}

/// Runs the forward kernel, or with `grad` the backward one.
Array run_samples(Context& context, const View& x, const std::optional<View>& pairs,
                  const View* grad) {
  const int64_t batch = x.shape()[0];
  const int64_t features = x.shape()[1];
  const int64_t width = x.shape()[2];
  if (pairs) check_ids(context, "pairs", *pairs, features * features);
  Array out = context.allocate(x.dtype(), grad ? x.shape() : interaction_shape(x, pairs));
  if (out.size() == 0) return out;

  const int64_t pair_count = pairs ? pairs->size() : features * features;
  const Scratch<Pair> lower = lower_pairs(context, pairs, pair_count, features);
  const DType scalar = x.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const int64_t unit = kPaddingBytes / size_of(scalar);
  const int64_t padded_features = ceil_div(features, unit) * unit;
  const int64_t padded_width = ceil_div(width, unit) * unit;
  const Shape work_shape{padded_features, 2 * padded_width + padded_features};
  const Chunks chunks(context, batch, kProductsInTask / padded_features / features / (width + 1));
  const Array work = context.allocate(
      scalar, {worker_count(context, chunks.count()), work_shape[0], work_shape[1]});

  const DenseKernels& dense = kernels().dense(x.dtype());
  const auto start_of = [batch](const View& view, int64_t sample) {
    return view.size() / batch * size_of(view.dtype()) * sample;
  };
  parallel_tasks(context, chunks.count(), [&](int64_t chunk, int worker) {
    const int64_t first = chunks.begin(chunk);
    (grad ? dense.interaction_grad : dense.interaction)(
        {.count = chunks.end(chunk) - first,
         .features = features,
         .width = width,
         .padded_features = padded_features,
         .padded_width = padded_width,
         .pairs = lower.data(),
         .pair_count = pair_count,
         .x = x.data<char>() + start_of(x, first),
         .grad = grad ? grad->data<char>() + start_of(*grad, first) : nullptr,
         .work = work.mutable_data<char>() + worker * work_shape.elements() * size_of(scalar),
         .out = out.mutable_data<char>() + start_of(out, first)});
  });
  return out;
}

}  // namespace

Array interaction(Context& context, const View& x, const std::optional<View>& pairs) {
  return run_samples(context, x, pairs, nullptr);
}

Array interaction_grad(Context& context, const View& grad, const View& x,
                       const std::optional<View>& pairs) {
  return run_samples(context, x, pairs, &grad);
}

const Provides<sparsel::interaction, interaction> kInteraction;
const Provides<sparsel::interaction_grad, interaction_grad> kInteractionGrad;

}  // namespace sparsel::cpu
