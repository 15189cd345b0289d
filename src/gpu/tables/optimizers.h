// The last step of group-and-apply for tables: what to do with a row, given its whole gradient.
#pragma once

#include <cmath>

#include "gpu/tables/layout.h"
#include "ops/tables/rounding.h"
#include "ops/tables/update_rule.h"

namespace sparsel::gpu {

/// One table's part of the optimizer's state.
struct TableState {
  float* first;
  float* second;
  float* row_steps;
  uint64_t random_key;
  bool fits;
};

struct Update {
  void* weights;
  DType dtype;
  /// Without states, the gradient itself is stored.
  TableState* states;
  Rule* rule;
  Method method;
};

/// Row-wise Adagrad reads a row up to three times; the others only write it.
enum class Pass : uint8_t { kSquares, kNorm, kWrite };

/// One group's work on one row. A group without a row has a width of 0, but joins the shuffles.
class RowStep {
 public:
  SPARSEL_DEVICE RowStep(const Update& update, int owner, int64_t start, int64_t row, int width)
      : update_(update),
        state_(update.states != nullptr && width > 0 ? update.states + owner : nullptr),
        start_(start),
        row_(row),
        width_(width) {}

  SPARSEL_DEVICE bool is_rowwise() const {
    return update_.states != nullptr && update_.method == Method::kRowwiseAdagrad;
  }

  SPARSEL_DEVICE bool needs(Pass pass) const {
    return pass == Pass::kWrite ||
           (is_rowwise() && (pass == Pass::kSquares || update_.rule->max_norm > 0));
  }

  SPARSEL_DEVICE void begin(int lane, int lanes) {
    if (update_.states == nullptr) return;
    const Rule& rule = *update_.rule;
    rate_ = rule.learning_rate;
    kept_ = rule.kept;
    if (update_.method != Method::kAdam) return;
    float steps = 0;
    if (lane == 0 && width_ > 0 && state_->row_steps != nullptr)
      steps = state_->row_steps[row_] += 1;
    steps = device::shuffle(steps, 0, lanes);
    rate_ *= steps != 0 ? correction(steps, rule.log_beta[0]) : rule.correction[0];
    second_correction_ = steps != 0 ? correction(steps, rule.log_beta[1]) : rule.correction[1];
  }

  /// Returns the sum of squares that a pass before the last is after.
  SPARSEL_DEVICE float visit(Pass pass, int column, Quad grad) const {
    const int count = width_ - column;
    if (update_.states == nullptr) {
      store_quad(update_.weights, update_.dtype, start_ + column, count, grad);
      return 0;
    }
    const Rule& rule = *update_.rule;
    Quad weights = load_quad(update_.weights, update_.dtype, start_ + column, count);
    if (update_.method == Method::kAdagrad) grad = adagrad(column, grad);
    if (update_.method == Method::kAdam) grad = adam(column, grad);
    float squares = 0;
    SPARSEL_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      float& weight = weights.elements[i];
      const float change =
          rule.l2_decay != 0 ? grad.elements[i] + rule.l2_decay * weight : grad.elements[i];
      weight = kept_ * weight - rate_ * change;
      const float measured = pass == Pass::kSquares ? change : weight;
      if (i < count) squares += measured * measured;
    }
    if (pass != Pass::kWrite) return squares;
    if (rule.rounds_stochastically && update_.dtype != DType::kFloat32) round(weights, column);
    store_quad(update_.weights, update_.dtype, start_ + column, count, weights);
    return 0;
  }

  /// After a pass before the last, with this lane's sum of squares.
  SPARSEL_DEVICE void conclude(Pass pass, float squares, int lane, int lanes) {
    const Rule& rule = *update_.rule;
    squares = across_lanes(squares, lanes, [](float a, float b) { return a + b; });
    if (pass == Pass::kSquares) {
      if (lane == 0 && width_ > 0)
        squares = state_->first[row_] += squares / static_cast<float>(width_);
      rate_ /= sqrtf(device::shuffle(squares, 0, lanes)) + rule.eps;
    } else if (const float norm = sqrtf(squares); norm > rule.max_norm) {
      rate_ *= rule.max_norm / norm;
      kept_ *= rule.max_norm / norm;
    }
  }

  /// 1 / (1 - beta^steps)
  static SPARSEL_DEVICE float correction(float steps, float log_beta) {
    return -1 / expm1f(steps * log_beta);
  }

 private:
  // These two move the state on, and return the direction of the step.

  SPARSEL_DEVICE Quad adagrad(int column, Quad grad) const {
    float* state = state_->first + row_ * width_ + column;
    Quad squares = load_quad(state, width_ - column);
    SPARSEL_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      squares.elements[i] += grad.elements[i] * grad.elements[i];
      grad.elements[i] /= sqrtf(squares.elements[i]) + update_.rule->eps;
    }
    store_quad(state, width_ - column, squares);
    return grad;
  }

  SPARSEL_DEVICE Quad adam(int column, Quad grad) const {
    const Rule& rule = *update_.rule;
    const int64_t at = row_ * width_ + column;
    Quad means = load_quad(state_->first + at, width_ - column);
    Quad squares = load_quad(state_->second + at, width_ - column);
    SPARSEL_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      const float g = grad.elements[i];
      const float mean = means.elements[i] += rule.moment_gain[0] * (g - means.elements[i]);
      const float square = squares.elements[i] +=
          rule.moment_gain[1] * (g * g - squares.elements[i]);
      grad.elements[i] = mean / (sqrtf(square * second_correction_) + rule.eps);
    }
    store_quad(state_->first + at, width_ - column, means);
    store_quad(state_->second + at, width_ - column, squares);
    return grad;
  }

  SPARSEL_DEVICE void round(Quad& weights, int column) const {
    const uint32_t key = key_of_row(state_->random_key, row_) + column;
    SPARSEL_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      float& weight = weights.elements[i];
      const uint32_t random = scramble(key + i);
      weight = update_.dtype == DType::kFloat16 ? round_by_chance<Float16>(weight, random)
                                                : round_by_chance<BFloat16>(weight, random);
    }
  }

  const Update& update_;
  const TableState* state_;
  int64_t start_;  // Of the row, in the weights.
  int64_t row_;
  int width_;
  float rate_ = 0;
  float kept_ = 0;
  float second_correction_ = 0;
};

}  // namespace sparsel::gpu
