#include "ops/dense/matmul.h"

#include <algorithm>

#include "ops/checks.h"
#include "ops/dense/formulas.h"
#include "ops/dense/planning.h"

namespace sparsel::dense {
namespace {

std::span<const int64_t> leading_sizes(const View& matrices) {
  return matrices.shape().sizes().first(matrices.shape().rank() - 2);
}

int64_t depth_of(const Product& product) {
  return product.a.shape()[product.transpose_a ? -2 : -1];
}

void check_product(const Product& product, const View& out) {
  const std::array dtype{product.a.dtype()};
  check_dtype("a", product.a, kFloatDTypes);
  check_dtype("b", product.b, dtype);
  check_dtype("out", out, dtype);
  check_shape("out", out, shape_of(product));
  if (product.bias) {
    check_dtype("the bias", *product.bias, dtype);
    check_shape("the bias", *product.bias, {out.shape()[-1]});
  }
  require(arity_of(product.activation.function) == 1, "the activation must take one operand");
  for (const int64_t side : {out.shape()[-2], out.shape()[-1], depth_of(product)}) {
    require(side <= INT32_MAX, "a side of a matrix must not exceed ", INT32_MAX, ", but is ", side);
  }
}

void write_empty_sums(Context& context, const Product& product, const MutableView& out) {
  if (product.bias) return map(context, product.activation, {*product.bias}, out);
  map(context, Function::kConstant, {}, out);
  map(context, product.activation, {out}, out);
}

}  // namespace

Shape shape_of(const Product& product) {
  const Shape& a = product.a.shape();
  const Shape& b = product.b.shape();
  require(a.rank() >= 2 && b.rank() >= 2, "factors must be at least 2-D, but have shapes ", a,
          " and ", b);
  Strides sizes{};
  int rank = 0;
  const std::array sides{a[product.transpose_a ? -1 : -2], b[product.transpose_b ? -2 : -1]};
  bool fit = depth_of(product) == b[product.transpose_b ? -1 : -2];
  for (const Shape* shape : {&a, &b}) {
    Strides own{};
    std::ranges::copy(shape->sizes(), own.begin());
    std::ranges::copy(sides, own.begin() + shape->rank() - 2);
    fit = fit && broadcast_into(sizes, rank, std::span(own).first(shape->rank()));
  }
  require(fit, "factors of shapes ", a, product.transpose_a ? " transposed" : "", " and ", b,
          product.transpose_b ? " transposed" : "", " do not fit");
  return Shape(std::span(sizes).last(rank));
}

void matmul(Context& context, const Product& product, const MutableView& out) {
  run_operator("matmul", [&] {
    check_product(product, out);
    if (out.size() == 0) return;
    const int64_t m = out.shape()[-2];
    const int64_t n = out.shape()[-1];
    const int64_t k = depth_of(product);
    if (k == 0) return write_empty_sums(context, product, out);

    std::array<Strides, 2> steps{};  // In matrices.
    broadcast_strides(leading_sizes(product.a), leading_sizes(out), steps[0]);
    broadcast_strides(leading_sizes(product.b), leading_sizes(out), steps[1]);
    const Nest nest = shallowest_nest(leading_sizes(out), steps);
    const int last = nest.rank - 1;
    const int64_t count = nest.sizes[last];
    // Rows that all meet the same b are one matrix.
    const bool stacks = steps[1][last] == 0 && !product.transpose_a && count * m <= INT32_MAX;
    ProductPlan plan{.dtype = out.dtype(),
                     .count = stacks ? 1 : count,
                     .m = static_cast<int>(stacks ? count * m : m),
                     .n = static_cast<int>(n),
                     .k = static_cast<int>(k),
                     .a = nullptr,
                     .a_step = steps[0][last] * m * k,
                     .transpose_a = product.transpose_a,
                     .b = nullptr,
                     .b_step = steps[1][last] * k * n,
                     .transpose_b = product.transpose_b,
                     .bias = product.bias ? product.bias->data() : nullptr,
                     .activation = product.activation,
                     .out = nullptr};
    const int bytes = size_of(out.dtype());
    for (int64_t first = 0; first < nest.elements; first += count) {
      int64_t a = 0;
      int64_t b = 0;
      int64_t rest = first;
      for (int dim = last; dim >= 0; rest /= nest.sizes[dim--]) {
        a += rest % nest.sizes[dim] * steps[0][dim];
        b += rest % nest.sizes[dim] * steps[1][dim];
      }
      plan.a = product.a.data<char>() + a * m * k * bytes;
      plan.b = product.b.data<char>() + b * k * n * bytes;
      plan.out = out.mutable_data<char>() + first * m * n * bytes;
      run_product(context, plan);
    }
  });
}

}  // namespace sparsel::dense
