// The kernels of ops/tables/slices.h. Its optimizers are further sinks for group-and-apply.
#pragma once

#include "cpu/simd/optimizers.h"

namespace sparsel::cpu::SPARSEL_ISA {

SPARSEL_INLINE int64_t index_at(RawIndices indices, int64_t at) {
  return indices.wide ? static_cast<const int64_t*>(indices.data)[at]
                      : static_cast<const int32_t*>(indices.data)[at];
}

/// The arrays of an update from some element on, and a copy of the rule that no store can change.
struct SliceTarget {
  SPARSEL_INLINE SliceTarget(const SliceUpdate& update, int64_t start)
      : weights(static_cast<float*>(update.table.weights)),
        first(update.table.first),
        second(update.table.second),
        offset(start),
        rule(update.rule) {}

  template <int Lanes>
  SPARSEL_INLINE Floats<Lanes> get(const float* array, int64_t at) const {
    return load<Lanes>(array + offset + at);
  }

  template <int Lanes>
  SPARSEL_INLINE void set(float* array, int64_t at, Floats<Lanes> values) const {
    store<Lanes>(array + offset + at, values);
  }

  template <int Lanes>
  SPARSEL_INLINE void descend(int64_t at, Floats<Lanes> direction) const {
    set<Lanes>(weights, at, get<Lanes>(weights, at) - rule.rate * direction);
  }

  float* weights;
  float* first;
  float* second;
  int64_t offset;
  SliceRule rule;
};

/// Each step takes the sum of an element's gradients, and the sum of their squares.
struct SliceSgd {
  static constexpr int kElementStates = 0;

  template <int Lanes>
  SPARSEL_INLINE static void step(const SliceTarget& to, int64_t at, Floats<Lanes> sum,
                                  Floats<Lanes> /*squares*/) {
    to.descend<Lanes>(at, sum);
  }
};

struct SliceAdagrad {
  static constexpr int kElementStates = 1;

  template <int Lanes>
  SPARSEL_INLINE static void step(const SliceTarget& to, int64_t at, Floats<Lanes> sum,
                                  Floats<Lanes> squares) {
    const auto total = to.get<Lanes>(to.first, at) + squares;
    to.set<Lanes>(to.first, at, total);
    to.descend<Lanes>(at, sum / square_root<Lanes>(total + to.rule.epsilon));
  }
};

struct SliceRmsprop {
  static constexpr int kElementStates = 1;

  template <int Lanes>
  SPARSEL_INLINE static void step(const SliceTarget& to, int64_t at, Floats<Lanes> sum,
                                  Floats<Lanes> squares) {
    const auto average = to.rule.kept * to.get<Lanes>(to.first, at) + to.rule.square_gain * squares;
    to.set<Lanes>(to.first, at, average);
    to.descend<Lanes>(at, sum / square_root<Lanes>(average + to.rule.epsilon));
  }

  template <int Lanes>
  SPARSEL_INLINE static void decay(const SliceTarget& to, int64_t at) {
    to.set<Lanes>(to.first, at, to.rule.kept * to.get<Lanes>(to.first, at));
  }
};

struct SliceAdam {
  static constexpr int kElementStates = 2;

  template <int Lanes>
  SPARSEL_INLINE static void step(const SliceTarget& to, int64_t at, Floats<Lanes> sum,
                                  Floats<Lanes> squares) {
    auto mean = to.get<Lanes>(to.first, at);
    auto square = to.get<Lanes>(to.second, at);
    mean += to.rule.mean_gain * (sum - mean);
    square += to.rule.square_gain * (squares - square);
    to.set<Lanes>(to.first, at, mean);
    to.set<Lanes>(to.second, at, square);
    to.descend<Lanes>(at, mean / (square_root<Lanes>(square) + to.rule.epsilon));
  }

  template <int Lanes>
  SPARSEL_INLINE static void decay(const SliceTarget& to, int64_t at) {
    step<Lanes>(to, at, Floats<Lanes>{}, Floats<Lanes>{});
  }
};

template <class Step>
void prefetch_first_slices(const void* state, int64_t first) {
  prefetch_first_groups<float, Step>(&static_cast<const SliceUpdate*>(state)->table, first);
}

template <class Step>
void take_slices(const void* state, int64_t group, float* sums) {
  const auto& update = *static_cast<const SliceUpdate*>(state);
  prefetch_later_groups<float, Step>(update.table, group);
  const int64_t row = update.table.rows[group];
  if (row < 0) return;
  const SliceTarget target(update, row * update.table.width);
  const int64_t begin = index_at(update.ptr, group);
  const int64_t end = index_at(update.ptr, group + 1);
  for_each_vector(update.table.width, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
    const auto sum = load<Lanes>(sums + at);
    auto squares = sum * sum;
    if (Step::kElementStates > 0 && end - begin > 1) {  // Summing has just cached the terms.
      squares = Floats<Lanes>{};
      for (int64_t use = begin; use < end; ++use) {
        const auto term = load<Lanes>(update.grad + index_at(update.places, use) + at);
        squares += term * term;
      }
    }
    Step::template step<Lanes>(target, at, sum, squares);
  });
}

template <class Step>
void decay_elements(const SliceUpdate& update, int64_t begin, int64_t end) {
  const SliceTarget target(update, begin);
  for_each_vector(end - begin, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
    Step::template decay<Lanes>(target, at);
  });
}

}  // namespace sparsel::cpu::SPARSEL_ISA
