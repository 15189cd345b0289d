#include "ops/dense/batch_norm.h"

#include "ops/checks.h"
#include "ops/dense/planning.h"

namespace sparsel::dense {
namespace {

using enum Function;

constexpr Axes kAllButChannels = 0b101;

void check_images(const View& x) {
  check_dtype("x", x, kFloatDTypes);
  require(x.shape().rank() == 3, "x must be 3-D, but has shape ", x.shape());
}

void check_like(std::string_view name, const View& view, const View& x) {
  check_dtype(name, view, std::array{x.dtype()});
  check_shape(name, view, x.shape());
}

void check_per_channel(std::string_view name, const View& view, const View& x) {
  check_dtype(name, view, kOnlyFloat32);
  check_shape(name, view, {x.shape()[1]});
}

void check_norm(const View& x, const ChannelNorm& norm) {
  check_images(x);
  check_per_channel("the mean", norm.mean, x);
  check_per_channel("the variance", norm.variance, x);
  check_per_channel("the scale", norm.scale, x);
}

/// Shaped so that it broadcasts to x.
View column(const View& per_channel) { return reshaped(per_channel, {per_channel.size(), 1}); }

Array unrounded(Context& context, const View& x, const Shape& shape) {
  return context.allocate(dtype_of(arithmetic_of(x.dtype())), shape);
}

Array inverse_deviation(Context& context, const View& x, const ChannelNorm& norm) {
  Array inverse = unrounded(context, x, norm.variance.shape());
  map(context, {kAffine, 1, norm.epsilon}, {norm.variance}, inverse);
  map(context, kRsqrt, {inverse}, inverse);
  return inverse;
}

}  // namespace

void channel_moments(Context& context, const View& x, const MutableView& mean,
                     const MutableView& variance) {
  run_operator("channel_moments", [&] {
    check_images(x);
    check_per_channel("the mean", mean, x);
    check_per_channel("the variance", variance, x);
    const Array squares = unrounded(context, x, x.shape());
    reduce(context, Reduction::kMean, x, kAllButChannels, mean);
    map(context, kSquaredDifference, {x, column(mean)}, squares);
    reduce(context, Reduction::kMean, squares, kAllButChannels, variance);
  });
}

void batch_norm(Context& context, const View& x, const ChannelNorm& norm, const View& offset,
                const MutableView& out) {
  run_operator("batch_norm", [&] {
    check_norm(x, norm);
    check_per_channel("the offset", offset, x);
    check_like("out", out, x);
    const Array factor = inverse_deviation(context, x, norm);
    map(context, kMultiply, {factor, norm.scale}, factor);
    map(context, kNormalize, {x, column(norm.mean), column(factor), column(offset)}, out);
  });
}

void batch_norm_grad(Context& context, const View& grad, const View& x, const ChannelNorm& norm,
                     bool moments_are_of_x, const BatchNormGrads& out) {
  run_operator("batch_norm_grad", [&] {
    check_norm(x, norm);
    check_like("grad", grad, x);
    check_like("the gradient of x", out.x, x);
    check_per_channel("the gradient of the scale", out.scale, x);
    check_per_channel("the gradient of the offset", out.offset, x);
    const Array inverse = inverse_deviation(context, x, norm);
    const Array factor = unrounded(context, x, inverse.shape());
    const Array slope = unrounded(context, x, inverse.shape());
    const Array intercept = unrounded(context, x, inverse.shape());
    const Array terms = unrounded(context, x, x.shape());

    map(context, kMultiply, {inverse, norm.scale}, factor);
    reduce(context, Reduction::kSum, grad, kAllButChannels, out.offset);
    map(context, kScaledDifference, {x, column(norm.mean), grad}, terms);
    reduce(context, Reduction::kSum, terms, kAllButChannels, slope);
    // Not kMultiply, as the variance of no elements is NaN.
    map(context, kMultiplyNoNan, {inverse, slope}, out.scale);
    if (!moments_are_of_x || x.size() == 0) {
      return map(context, kMultiply, {grad, column(factor)}, out.x);
    }
    // The moments take away the part of the gradient that a line through the centred x explains.
    const double share = static_cast<double>(x.shape()[1]) / static_cast<double>(x.size());
    map(context, kMultiply, {out.scale, inverse}, slope);
    map(context, {kAffine, share}, {slope}, slope);
    map(context, {kAffine, share}, {out.offset}, intercept);
    map(context, kNormalize, {x, column(norm.mean), column(slope), column(intercept)}, terms);
    map(context, kScaledDifference, {grad, terms, column(factor)}, out.x);
  });
}

}  // namespace sparsel::dense
