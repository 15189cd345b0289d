// Chooses among the entries of one row, in proportion to their weights.
#pragma once

#include <vector>

#include "cpu/sampling/chooser.h"

namespace sparsel::cpu {

/// Holds one thread's working memory.
class WeightedChooser {
 public:
  /// As Chooser::choose, for a row that is not taken whole. Without replacement, entries of weight
  /// 0 are taken last.
  void choose(const View& weights, Row row, Rule rule, Random random, int64_t* out);

 private:
  template <class T>
  void read(const T* weights, Row row);
  double add_up();
  int64_t find(double share) const;

  std::vector<double> weights_;  // Negative once an entry is taken.
  std::vector<double> sums_;
};

}  // namespace sparsel::cpu
