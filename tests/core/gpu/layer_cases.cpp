#include "comparison.h"
#include "ops/dense/batch_norm.h"
#include "ops/dense/softmax.h"
#include "ops/shapes.h"

namespace sparsel::test {
namespace {

void normalize_layer(Side& side, DType dtype, const Shape& shape) {
  const View x = side(whole_numbers(dtype, shape));
  const View gamma = side(fractions(dtype, {shape[-1]}));
  side.keep(layer_norm(side, x, gamma, side(fractions(dtype, {shape[-1]}, 1)), 0.25));
  // With x as a term of the gradient, the long sums for gamma do not cancel.
  Data grad = whole_numbers(dtype, shape);
  const Data other_term = whole_numbers(dtype, shape, 2);
  for (int64_t at = 0; at < grad.size(); ++at) grad.set(at, grad.get(at) + other_term.get(at));
  const LayerNormGrads grads = layer_norm_grad(side, side(grad), x, gamma, 0.25);
  side.keep(grads.x, grads.gamma, grads.beta);
}

void compare_layer_norm(Comparison& comparison, DType dtype, const Shape& shape) {
  comparison.run_and_abuse(
      joined("layer_norm, ", dtype, shape),
      [&](Side& side) { normalize_layer(side, dtype, shape); }, Match::kRounded);
}

void compare_interaction(Comparison& comparison, DType dtype, const Shape& shape, bool abuses) {
  const int64_t products = shape[1] * shape[1];
  const auto interact = [&](Side& side, const std::optional<View>& pairs, bool is_grad) {
    const View x = side(whole_numbers(dtype, shape));
    if (!is_grad) return side.keep(interaction(side, x, pairs));
    const View grad = side(whole_numbers(dtype, interaction_shape(x, pairs), 1));
    side.keep(interaction_grad(side, grad, x, pairs));
  };
  for (const bool is_grad : {false, true}) {
    const std::string name = joined(is_grad ? "interaction_grad, " : "interaction, ", dtype, shape);
    const auto body = [&](Side& side) {
      interact(side, std::nullopt, is_grad);
      const DType index_type = kIndexTypes[shape[2] % 2];
      interact(side, side(Data(random_ids(products, products), index_type)), is_grad);
    };
    abuses ? comparison.run_and_abuse(name, body) : comparison.run(name, body);
  }
}

/// These are made of maps and reductions.
void normalize_batch_and_rows(Side& side, DType dtype, const Shape& shape) {
  const View x = side(whole_numbers(dtype, shape));
  const auto result = [&](bool is_channels) {
    return side(is_channels ? Data(DType::kFloat32, {shape[1]}) : Data(dtype, shape));
  };
  dense::softmax(side, x, result(false));
  dense::log_softmax(side, x, result(false));
  const MutableView mean = result(true);
  const MutableView variance = result(true);
  dense::channel_moments(side, x, mean, variance);
  const View scale = side(fractions(DType::kFloat32, {shape[1]}));
  const dense::ChannelNorm norm{mean, variance, scale, 0.25};
  dense::batch_norm(side, x, norm, scale, result(false));
  const View grad = side(whole_numbers(dtype, shape, 1));
  dense::batch_norm_grad(side, grad, x, norm, true, {result(false), result(true), result(true)});
}

}  // namespace

void compare_layer_operators(Comparison& comparison) {
  for (const int64_t width : {0, 1, 3, 16, 67, 132, 513, 4400}) {
    compare_layer_norm(comparison, DType::kFloat32, {3, width});
  }
  for (const int64_t rows : {0, 300}) compare_layer_norm(comparison, DType::kFloat32, {rows, 8});
  for (const Shape& shape : {Shape{0, 3, 2}, Shape{2, 0, 2}, Shape{2, 3, 0}, Shape{2, 1, 1},
                             Shape{2, 27, 64}, Shape{2, 35, 37}}) {
    compare_interaction(comparison, DType::kFloat32, shape, false);
  }
  for (const DType dtype : kFloatTypes) {
    for (const int64_t width : {7, 24}) compare_layer_norm(comparison, dtype, {2, 9, width});
    compare_interaction(comparison, dtype, {3, 5, 6}, dtype == DType::kFloat32);
  }
  for (const DType dtype : kRowTypes) {
    for (const Shape& shape : {Shape{9, 8, 1}, Shape{2, 3, 8}}) {
      comparison.run(
          joined("batch_norm and softmax, ", dtype, shape),
          [&](Side& side) { normalize_batch_and_rows(side, dtype, shape); }, Match::kRounded);
    }
  }
  if (!comparison.is_large()) return;
  compare_layer_norm(comparison, DType::kFloat32, {8200, 256});
  compare_interaction(comparison, DType::kBFloat16, {4096, 27, 128}, false);
}

}  // namespace sparsel::test
