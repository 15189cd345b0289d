// Chooses among the entries of one row, without bias.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "cpu/sampling/adjacency.h"
#include "ops/random.h"

namespace sparsel::cpu {

/// A Fanout, with the variant that ego networks need, and with the edges' weights, if any.
struct Rule {
  int64_t count;
  bool replace = false;
  bool takes_short_rows = !replace;  // Whether a row of at most `count` entries is taken whole.
  const View* weights = nullptr;

  bool takes_all(int64_t length) const {
    return count < 0 || length == 0 || (takes_short_rows && length <= count);
  }

  int64_t picks(int64_t length) const { return takes_all(length) ? length : count; }
};

/// Holds one thread's working memory.
class Chooser {
 public:
  /// Writes rule.picks(row.length) positions within the row.
  void choose(Row row, Rule rule, Random random, int64_t* out) {
    if (rule.takes_all(row.length)) {
      std::iota(out, out + row.length, row.begin);
    } else if (rule.replace) {
      for (int64_t at = 0; at < rule.count; ++at)
        out[at] = row.begin + random.below(at, row.length);
    } else if (row.length > kShortRow && row.length / kFewOf > rule.count) {
      choose_few(row, rule.count, random, out);
    } else {
      choose_subset(row, rule.count, random, out);
    }
  }

 private:
  static constexpr int64_t kShortRow = 4096;
  static constexpr int64_t kFewOf = 16;

  /// Floyd's algorithm: each step admits one more entry, which stands in for a repeated draw.
  void choose_subset(Row row, int64_t count, Random random, int64_t* out) {
    if (std::ssize(marks_) < row.length) marks_.resize(std::max(row.length, kShortRow));
    uint8_t* taken = marks_.data();
    for (int64_t at = 0; at < count; ++at) {
      const int64_t newest = row.length - count + at;
      const int64_t drawn = random.below(at, newest + 1);
      const uint8_t repeated = taken[drawn];
      taken[newest] = repeated;
      taken[drawn] = 1;
      out[at] = row.begin + drawn + ((newest - drawn) & -int64_t{repeated});
    }
    for (int64_t at = 0; at < count; ++at) taken[out[at] - row.begin] = 0;
  }

  /// Draws until enough are distinct, which takes no memory in proportion to the row.
  static void choose_few(Row row, int64_t count, Random random, int64_t* out) {
    uint64_t counter = 0;
    for (int64_t* end = out; end < out + count; end = std::unique(out, end)) {
      while (end < out + count) *end++ = row.begin + random.below(counter++, row.length);
      std::sort(out, end);
    }
  }

  std::vector<uint8_t> marks_;  // All zero between calls.
};

}  // namespace sparsel::cpu
