// Puts the distinct columns of one row in order, in time that depends on them and not on the width.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "ops/shapes.h"

namespace sparsel::cpu {

/// A bitmap of the columns, a bitmap of its non-zero words, and a bitmap of that one's.
class ColumnSorter {
 public:
  /// How many elements past the last column `sort` may overwrite.
  static constexpr int64_t kSlack = 4;

  /// The words of working memory for n columns.
  static int64_t words_for(int64_t n) {
    return 2 * (level_size(n, 0) + level_size(n, 1) + kSlack) + level_size(n, 2);
  }

  /// `words` must be zero.
  ColumnSorter(uint64_t* words, int64_t n) {
    for (int level = 0; level < 3; ++level) {
      levels_[level] = words;
      words += level_size(n, level);
    }
    lists_ = {reinterpret_cast<int64_t*>(words),
              reinterpret_cast<int64_t*>(words) + level_size(n, 0) + kSlack};
    top_size_ = level_size(n, 2);
    low_size_ = level_size(n, 0);
  }

  void sort(int64_t* columns, int64_t count) {
    if (count < 2) return;
    auto [low, middle, top] = levels_;
    if (count >= low_size_) {  // Dense enough to look at every word.
      for (int64_t at = 0; at < count; ++at) set(low, columns[at]);
      for (int64_t word = 0; word < low_size_; ++word) columns = drain(low, word, columns);
      return;
    }
    for (int64_t at = 0; at < count; ++at) {
      set(low, columns[at]);
      set(middle, columns[at] >> 6);
      set(top, columns[at] >> 12);
    }
    int64_t* middle_end = lists_[1];
    for (int64_t word = 0; word < top_size_; ++word) {
      if (top[word] != 0) middle_end = drain(top, word, middle_end);
    }
    int64_t* low_end = lists_[0];
    for (const int64_t* word = lists_[1]; word < middle_end; ++word)
      low_end = drain(middle, *word, low_end);
    for (const int64_t* word = lists_[0]; word < low_end; ++word)
      columns = drain(low, *word, columns);
  }

 private:
  static int64_t level_size(int64_t n, int level) { return (n >> (6 * (level + 1))) + 1; }
  static void set(uint64_t* bitmap, int64_t bit) { bitmap[bit >> 6] |= uint64_t{1} << (bit & 63); }

  /// Lists and clears the bits of one word. They are taken a few at a time, set or not, so that
  /// the loop usually ends after one round and its branch is predicted.
  static int64_t* drain(uint64_t* bitmap, int64_t word, int64_t* out) {
    uint64_t bits = bitmap[word];
    bitmap[word] = 0;
    do {
      for (int round = 0; round < 3; ++round) {
        *out = word * 64 + __builtin_ctzll(bits | uint64_t{1} << 63);
        out += bits != 0 ? 1 : 0;
        bits &= bits - 1;
      }
    } while (bits != 0);
    return out;
  }

  std::array<uint64_t*, 3> levels_{};
  std::array<int64_t*, 2> lists_{};
  int64_t top_size_;
  int64_t low_size_;
};

}  // namespace sparsel::cpu
