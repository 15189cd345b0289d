// What an update must find out on the device before it changes a row.
#pragma once

#include "gpu/tables/optimizers.h"

namespace sparsel::gpu {

struct StateArray {
  StateArray(const std::optional<OptimizerState>& state, const Check& fit_check)
      : values(state ? state->values.mutable_data<float>() : nullptr),
        size(state ? state->values.size() : 0),
        starts(state ? Indices(state->starts) : Indices(std::nullopt)),
        check(fit_check) {}

  /// The part of a feature's table. Clears `fits` if there is no room for it.
  SPARSEL_DEVICE float* part(int64_t feature, int64_t elements, bool& fits) const {
    if (starts.data == nullptr) return nullptr;
    const int64_t start = starts[feature];
    if (start >= 0 && start <= size - elements) return values + start;
    refuse(check, feature, feature, elements, start, size);
    fits = false;
    return nullptr;
  }

  float* values;
  int64_t size;
  Indices starts;
  Check check;
};

/// Checks the tables that features share. With `states`, it also finds each table's, and completes
/// the rule from the schedule.
class Preparation {
 public:
  Preparation(Call& call, const Layout& layout, const Optimizer& optimizer, TableState* states,
              Rule* rule)
      : features_(layout.features),
        states_(states),
        rule_(rule),
        step_check_(call.check("step counts from 1, but is {}")),
        first_(optimizer.first, call.check("the table of feature {} needs {} elements of the first "
                                           "state from {} on, but that has {}")),
        second_(optimizer.second, call.check("the table of feature {} needs {} elements of the "
                                             "second state from {} on, but that has {}")),
        row_steps_(optimizer.row_steps, call.check("the table of feature {} needs {} elements of "
                                                   "the row steps from {} on, but that has {}")),
        sharing_check_(call.check("features {} and {} share a table, but one gives it shape "
                                  "[{}, {}] and the other [{}, {}]")),
        rate_(element_of<float>(optimizer.schedule.learning_rate)),
        step_(element_of<int64_t>(optimizer.schedule.step)),
        steps_taken_(element_of<int64_t>(optimizer.schedule.steps_taken)),
        seed_(element_of<int64_t>(optimizer.schedule.rounding_seed)),
        given_step_(optimizer.step),
        given_seed_(optimizer.rounding_seed.value_or(0)),
        method_(optimizer.method),
        given_(rule_of(optimizer)),
        decoupled_decay_(optimizer.decoupled || method_ == Method::kAdam ? optimizer.weight_decay
                                                                         : 0) {}

  SPARSEL_DEVICE void operator()(int64_t feature) const {
    check_sharing(feature);
    if (states_ == nullptr) return;
    int64_t step = step_ != nullptr ? *step_ : given_step_;
    if (steps_taken_ != nullptr) step = add<int64_t>(*steps_taken_, 1);
    find_state(feature, step);
    if (feature == 0) complete_rule(step);
  }

 private:
  template <class T, class Given>
  static const T* element_of(const std::optional<Given>& setting) {
    return setting ? setting->template data<T>() : nullptr;
  }

  SPARSEL_DEVICE void check_sharing(int64_t at) const {
    const Feature& feature = features_[at];
    const Feature& owner = features_[feature.owner];
    if (!feature.has_ids || feature.width == 0) return;
    if (feature.rows == owner.rows && feature.width == owner.width) return;
    refuse(sharing_check_, at, feature.owner, at, owner.rows, owner.width, feature.rows,
           feature.width);
  }

  SPARSEL_DEVICE void find_state(int64_t at, int64_t step) const {
    const Feature& table = features_[at];
    TableState& state = states_[at];
    state.fits = table.owner == at && table.has_ids && table.width > 0;
    if (!state.fits) return;
    const int64_t elements = table.rows * table.width;
    state.first =
        first_.part(at, method_ == Method::kRowwiseAdagrad ? table.rows : elements, state.fits);
    state.second = second_.part(at, elements, state.fits);
    state.row_steps = row_steps_.part(at, table.rows, state.fits);
    state.random_key = rounding_key(seed_ != nullptr ? *seed_ : given_seed_, step, table.start);
  }

  SPARSEL_DEVICE void complete_rule(int64_t step) const {
    if (step < 1) refuse(step_check_, 0, step);
    const bool corrects = (step_ != nullptr || steps_taken_ != nullptr) && method_ == Method::kAdam;
    const auto correction = [&](float log_beta, float otherwise) {
      return corrects ? RowStep::correction(static_cast<float>(step), log_beta) : otherwise;
    };
    *rule_ = {
        .learning_rate = rate_ != nullptr ? +*rate_ : given_.learning_rate,
        .eps = given_.eps,
        .l2_decay = given_.l2_decay,
        .kept = rate_ != nullptr ? static_cast<float>(1 - *rate_ * decoupled_decay_) : given_.kept,
        .max_norm = given_.max_norm,
        .moment_gain = {given_.moment_gain[0], given_.moment_gain[1]},
        .log_beta = {given_.log_beta[0], given_.log_beta[1]},
        .correction = {correction(given_.log_beta[0], given_.correction[0]),
                       correction(given_.log_beta[1], given_.correction[1])},
        .rounds_stochastically = given_.rounds_stochastically || seed_ != nullptr};
  }

  const Feature* features_;
  TableState* states_;
  Rule* rule_;
  // In the order in which their faults are told.
  Check step_check_;
  StateArray first_;
  StateArray second_;
  StateArray row_steps_;
  Check sharing_check_;
  const float* rate_;
  const int64_t* step_;
  const int64_t* steps_taken_;
  const int64_t* seed_;
  int64_t given_step_;
  int64_t given_seed_;
  Method method_;
  Rule given_;
  double decoupled_decay_;
};

}  // namespace sparsel::gpu
