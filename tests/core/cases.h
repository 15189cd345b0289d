// Inputs for the core's tests. Vectors are exactly as large as their data, so that a sanitizer sees
// any read past the end.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "sparsel/sparsel.h"

namespace sparsel::test {

using Ids = std::vector<int64_t>;

template <class T = int64_t>
std::vector<T> to_vector(const View& view) {
  return {view.data<T>(), view.data<T>() + view.size()};
}

inline int64_t length_of(const Ids& ids) { return static_cast<int64_t>(ids.size()); }

inline Ids random_ids(int64_t count, int64_t bound, uint64_t seed = 0) {
  std::mt19937_64 random(seed);
  Ids ids(count);
  for (int64_t& id : ids) id = static_cast<int64_t>(random() % bound);
  return ids;
}

/// Sorted rows, with duplicates wherever chance puts them.
struct Pattern {
  Pattern(const Ids& lengths, int64_t columns) : n(columns), rowptr(lengths.size() + 1) {
    for (int64_t at = 0; at < m(); ++at) rowptr[at + 1] = rowptr[at] + lengths[at];
    col = random_ids(rowptr.back(), n);
    row.resize(col.size());
    for (int64_t at = 0; at < m(); ++at) {
      std::sort(col.data() + rowptr[at], col.data() + rowptr[at + 1]);
      std::fill(row.data() + rowptr[at], row.data() + rowptr[at + 1], at);
    }
  }

  int64_t m() const { return length_of(rowptr) - 1; }
  int64_t entries() const { return length_of(col); }
  Csr csr() const { return {rowptr, col}; }
  Coo coo() const { return {row, col}; }

  int64_t n;
  Ids rowptr;
  Ids row;
  Ids col;
};

inline const std::vector<Pattern>& patterns() {
  static const std::vector<Pattern> kPatterns{
      {{}, 3},
      {{0, 0}, 0},
      {{0, 1, 2, 0, 0, 17, 3, 40, 0}, 11},
      {{2, 0, 20'000, 1}, 300},
      {{1023, 1024, 1025, 0, 2048, 2049}, 50},
      {random_ids(6000, 7), 9000},
  };
  return kPatterns;
}

inline std::string describe(const Pattern& pattern) {
  return std::to_string(pattern.m()) + " rows, " + std::to_string(pattern.entries()) + " entries";
}

template <class Error>
std::string message_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace sparsel::test
