// The last step of group-and-apply for tables: what to do with a row, given its whole gradient.
#pragma once

#include "cpu/simd/rounding.h"
#include "cpu/simd/row_loops.h"
#include "cpu/simd/stage.h"
#include "cpu/tables/simd_kernels.h"

namespace sparsel::cpu::SPARSEL_ISA {

template <class T>
class WeightRow {
 public:
  SPARSEL_INLINE WeightRow(const RowUpdate& update, int64_t row)
      : elements_(static_cast<T*>(update.weights) + row * update.width),
        stochastic_(kIsHalf<T> && update.rule.rounds_stochastically),
        key_(stochastic_ ? key_of_row(update.random_key, row) : 0) {}

  template <int Lanes>
  SPARSEL_INLINE Floats<Lanes> get(int64_t at) const {
    return load<Lanes>(elements_ + at);
  }

  template <int Lanes>
  SPARSEL_INLINE void set(int64_t at, Floats<Lanes> values) const {
    if constexpr (kIsHalf<T>) {
      if (stochastic_)
        values = round_stochastically<T, Lanes>(values, random_bits<Lanes>(key_, at));
    }
    store<Lanes>(elements_ + at, values);
  }

 private:
  T* elements_;
  bool stochastic_;
  uint32_t key_;
};

/// Each step says how many floats of state it keeps for an element, and may overwrite `grad`.
struct Assign {
  static constexpr int kElementStates = 0;

  template <class Row>
  SPARSEL_INLINE static void step(const RowUpdate& update, Row weights, int64_t /*row*/,
                                  const float* grad) {
    for_each_vector(update.width, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
      weights.template set<Lanes>(at, load<Lanes>(grad + at));
    });
  }
};

struct Sgd {
  static constexpr int kElementStates = 0;

  template <class Row>
  SPARSEL_INLINE static void step(const RowUpdate& update, Row weights, int64_t /*row*/,
                                  const float* grad) {
    const float rate = update.rule.learning_rate;
    for_each_vector(update.width, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
      const auto old = weights.template get<Lanes>(at);
      weights.template set<Lanes>(at, old - rate * load<Lanes>(grad + at));
    });
  }
};

struct Adagrad {
  static constexpr int kElementStates = 1;

  template <class Row>
  SPARSEL_INLINE static void step(const RowUpdate& update, Row weights, int64_t row,
                                  const float* grad) {
    const Rule rule = update.rule;
    float* squares = update.first + row * update.width;
    for_each_vector(update.width, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
      const auto g = load<Lanes>(grad + at);
      const auto sum = load<Lanes>(squares + at) + g * g;
      store<Lanes>(squares + at, sum);
      const auto change = rule.learning_rate * g / (square_root<Lanes>(sum) + rule.eps);
      weights.template set<Lanes>(at, weights.template get<Lanes>(at) - change);
    });
  }
};

struct RowwiseAdagrad {
  static constexpr int kElementStates = 0;

  template <class Row>
  SPARSEL_INLINE static void step(const RowUpdate& update, Row weights, int64_t row, float* grad) {
    const Rule rule = update.rule;
    const int64_t width = update.width;
    if (rule.l2_decay != 0) {
      for_each_vector(width, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
        const auto old = weights.template get<Lanes>(at);
        store<Lanes>(grad + at, load<Lanes>(grad + at) + rule.l2_decay * old);
      });
    }
    const float squares = sum_over_row(width, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
      return load<Lanes>(grad + at) * load<Lanes>(grad + at);
    });
    const float sum = update.first[row] += squares / static_cast<float>(width);
    float rate = rule.learning_rate / (square_root<1>(sum) + rule.eps);
    float kept = rule.kept;
    const auto updated = [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
      return kept * weights.template get<Lanes>(at) - rate * load<Lanes>(grad + at);
    };
    if (rule.max_norm > 0) {
      const float norm =
          square_root<1>(sum_over_row(width, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
            const auto values = updated.template operator()<Lanes>(at);
            return values * values;
          }));
      const float shrink = norm > rule.max_norm ? rule.max_norm / norm : 1;
      rate *= shrink;
      kept *= shrink;
    }
    for_each_vector(width, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
      weights.template set<Lanes>(at, updated.template operator()<Lanes>(at));
    });
  }
};

struct Adam {
  static constexpr int kElementStates = 2;

  template <class Row>
  SPARSEL_INLINE static void step(const RowUpdate& update, Row weights, int64_t row,
                                  const float* grad) {
    Rule rule = update.rule;
    if (update.row_steps != nullptr) {
      const float steps = update.row_steps[row] += 1;
      for (int i = 0; i < 2; ++i)
        rule.correction[i] = -1 / __builtin_expm1f(steps * rule.log_beta[i]);
    }
    const float rate = rule.learning_rate * rule.correction[0];
    float* means = update.first + row * update.width;
    float* squares = update.second + row * update.width;
    for_each_vector(update.width, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
      const auto g = load<Lanes>(grad + at);
      auto mean = load<Lanes>(means + at);
      auto square = load<Lanes>(squares + at);
      mean += rule.moment_gain[0] * (g - mean);
      square += rule.moment_gain[1] * (g * g - square);
      store<Lanes>(means + at, mean);
      store<Lanes>(squares + at, square);
      const auto change =
          rate * mean / (square_root<Lanes>(square * rule.correction[1]) + rule.eps);
      weights.template set<Lanes>(at, rule.kept * weights.template get<Lanes>(at) - change);
    });
  }
};

/// Prefetches the first `elements` of a group's row and of its state.
template <class T, class Step>
SPARSEL_INLINE void prefetch_group(const RowUpdate& update, int64_t group, int64_t elements) {
  const int64_t row = update.rows[group];
  prefetch_whole_row(static_cast<const T*>(update.weights), row, elements, update.width);
  if (Step::kElementStates > 0) prefetch_whole_row(update.first, row, elements, update.width);
  if (Step::kElementStates > 1) prefetch_whole_row(update.second, row, elements, update.width);
  if (std::is_same_v<Step, RowwiseAdagrad>) prefetch<1>(address_of_row(update.first, row, 1));
}

inline constexpr int kRowsAhead = 6;

template <class T, class Step>
void prefetch_first_groups(const void* state, int64_t first) {
  const auto& update = *static_cast<const RowUpdate*>(state);
  for (int i = 0; i < kRowsAhead; ++i) prefetch_group<T, Step>(update, first + i, update.width);
}

template <class T, class Step>
SPARSEL_INLINE void prefetch_later_groups(const RowUpdate& update, int64_t group) {
  constexpr int kGroups = kUpdateLookahead / 2;
  if (group % kGroups == 0) {  // In a burst, for the reason that pool_rows gives.
    for (int i = 0; i < kGroups; ++i) prefetch_group<T, Step>(update, group + kGroups + i, 1);
  }
  prefetch_group<T, Step>(update, group + kRowsAhead, update.width);
}

template <class T, class Step>
void take_gradient(const void* state, int64_t group, float* grad) {
  const auto& update = *static_cast<const RowUpdate*>(state);
  prefetch_later_groups<T, Step>(update, group);
  const int64_t row = update.rows[group];
  if (row >= 0) Step::step(update, WeightRow<T>(update, row), row, grad);
}

}  // namespace sparsel::cpu::SPARSEL_ISA
