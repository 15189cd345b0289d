// An optimizer's settings in the form that every back end's kernels compute with.
#pragma once

#include <cmath>

#include "ops/random.h"
#include "sparsel/embedding.h"

namespace sparsel {

struct Rule {
  float learning_rate;
  float eps;
  float l2_decay;
  float kept;  // What decoupled decay leaves of a weight.
  float max_norm;
  float moment_gain[2];  // 1 - beta
  float log_beta[2];
  float correction[2];  // 1 / (1 - beta^step)
  bool rounds_stochastically;
};

inline Rule rule_of(const Optimizer& optimizer) {
  const bool decoupled = optimizer.decoupled || optimizer.method == Method::kAdam;
  const double decay = optimizer.weight_decay;
  Rule rule{};
  rule.learning_rate = static_cast<float>(optimizer.learning_rate);
  rule.eps = static_cast<float>(optimizer.eps);
  rule.l2_decay = static_cast<float>(decoupled ? 0 : decay);
  rule.kept = static_cast<float>(decoupled ? 1 - optimizer.learning_rate * decay : 1);
  rule.max_norm = static_cast<float>(optimizer.max_norm);
  rule.rounds_stochastically = optimizer.rounding_seed.has_value();
  for (int moment = 0; moment < 2 && optimizer.method == Method::kAdam; ++moment) {
    const double beta = moment == 0 ? optimizer.beta1 : optimizer.beta2;
    rule.moment_gain[moment] = static_cast<float>(1 - beta);
    rule.log_beta[moment] = static_cast<float>(std::log(beta));
    rule.correction[moment] = static_cast<float>(1 / (1 - std::pow(beta, optimizer.step)));
  }
  return rule;
}

/// Keys the stochastic rounding of one table in one step.
constexpr uint64_t rounding_key(int64_t seed, int64_t step, int64_t table_start) {
  return Random::mix(Random::mix(Random::mix(seed) + step) + table_start);
}

}  // namespace sparsel
