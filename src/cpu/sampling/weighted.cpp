// Draws from running sums, and draws again for an entry that is taken. That needs no logarithm for
// each entry. When half of the weight is taken, the sums are made anew.
#include "cpu/sampling/weighted.h"

#include <cmath>

namespace sparsel::cpu {

template <class T>
void WeightedChooser::read(const T* weights, Row row) {
  weights_.assign(weights + row.begin, weights + row.begin + row.length);
  const auto is_bad = [](double weight) { return !(weight >= 0 && weight <= 0x1p900); };
  if (std::ranges::count_if(weights_, is_bad) == 0) return;
  const int64_t at = std::ranges::find_if(weights_, is_bad) - weights_.begin();
  fail(Argument{"weight"}, "[", row.begin + at, "] must be finite and not negative");
}

double WeightedChooser::add_up() {
  sums_.resize(weights_.size());
  double total = 0;
  for (size_t at = 0; at < weights_.size(); ++at) sums_[at] = total += std::max(weights_[at], 0.0);
  return total;
}

/// The first entry whose sum reaches this share, which is in (0, 1].
int64_t WeightedChooser::find(double share) const {
  const double goal = std::max(share * sums_.back(), std::numeric_limits<double>::denorm_min());
  int64_t first = 0;
  for (int64_t size = std::ssize(sums_); size > 1; size -= size / 2) {
    first += sums_[first + size / 2 - 1] < goal ? size / 2 : 0;
  }
  return first;
}

void WeightedChooser::choose(const View& weights, Row row, Rule rule, Random random, int64_t* out) {
  if (weights.dtype() == DType::kFloat64) {
    read(weights.data<double>(), row);
  } else {
    read(weights.data<float>(), row);
  }
  double total = add_up();
  if (rule.replace) {
    require(total > 0, Argument{"weight"}, "[", row.begin, ":", row.begin + row.length,
            "] is all zero, so nothing can be drawn with replacement");
    for (int64_t at = 0; at < rule.count; ++at) out[at] = row.begin + find(random.fraction(at));
    return;
  }
  uint64_t counter = 0;
  double taken = 0;
  for (int64_t picked = 0; picked < rule.count;) {
    if (2 * taken > total) {
      total = add_up();
      taken = 0;
    }
    if (total == 0) {
      std::ranges::replace(weights_, 0.0, 1.0);
      total = add_up();
    }
    const int64_t at = find(random.fraction(counter++));
    const double weight = std::exchange(weights_[at], -1.0);
    out[picked] = row.begin + at;
    picked += weight > 0 ? 1 : 0;
    taken += std::max(weight, 0.0);
  }
}

}  // namespace sparsel::cpu
