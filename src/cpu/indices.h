// Reading and checking ids and row pointers.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "cpu/simd_kernels.h"
#include "cpu/snapshot.h"
#include "sparsel/context.h"

namespace sparsel::cpu {

/// int32 or int64 indices, for code that reads one for each row rather than for each entry.
class Indices {
 public:
  explicit Indices(const View& view)
      : data_(view.data()), size_(view.size()), wide_(view.dtype() == DType::kInt64) {}

  int64_t size() const { return size_; }
  RawIndices raw() const { return {data_, wide_}; }

  const void* address(int64_t at) const {
    return static_cast<const char*>(data_) + (at << (wide_ ? 3 : 2));
  }

  int64_t operator[](int64_t at) const {
    return wide_ ? static_cast<const int64_t*>(data_)[at] : static_cast<const int32_t*>(data_)[at];
  }

 private:
  const void* data_;
  int64_t size_;
  bool wide_;
};

inline bool is_valid_id(int64_t id, int64_t bound) {
  return static_cast<uint64_t>(id) < static_cast<uint64_t>(bound);
}

/// For a second read of a checked id or position. Throws unless it is still in [0, bound).
inline int64_t confined(int64_t id, int64_t bound) {
  if (!is_valid_id(id, bound)) [[unlikely]] {
    fail_changed();
  }
  return id;
}

/// Throws for the first of ids[begin, end) that is outside [0, bound).
void check_id_range(std::string_view name, const View& ids, int64_t begin, int64_t end,
                    int64_t bound);
void check_ids(Context& context, std::string_view name, const View& ids, int64_t bound);

/// A snapshot that has passed check_ids.
Array checked_ids(Context& context, std::string_view name, const View& ids, int64_t bound);

/// Throws unless `ptr` ascends from 0 to `entries`. Returns the bitwise or of all row lengths,
/// which reaches a power of two exactly if some row does.
int64_t check_pointers(Context& context, std::string_view name, const View& ptr, int64_t entries);

inline constexpr int64_t kNoLimit = INT64_MAX;

/// Throws unless `offsets` ascends within [0, limit]. Returns the last.
int64_t check_offsets(Context& context, std::string_view name, const View& offsets, int64_t limit);

/// Whether the segments [begin, end) of checked offsets each hold one element, as those of most
/// categorical features do. Such segments need no loop of their own.
inline bool is_one_hot(Indices offsets, int64_t begin, int64_t end) {
  return offsets[end] - offsets[begin] == end - begin &&
         kernels().or_of_steps(offsets.raw(), begin, end) == 1;
}

std::vector<int64_t> to_vector(const View& indices);

/// The same, but throws for a negative one.
std::vector<int64_t> checked_sizes(std::string_view name, const View& sizes);

/// The first i in [0, size) for which is_before(i) is false, or `size`.
template <class Predicate>
int64_t partition_point(int64_t size, const Predicate& is_before) {
  int64_t first = 0;
  while (size > 0) {
    const int64_t half = size / 2;
    const bool before = is_before(first + half);
    first += before ? half + 1 : 0;
    size = before ? size - half - 1 : half;
  }
  return first;
}

inline int64_t row_of_entry(const Indices& ptr, int64_t entry) {
  return partition_point(ptr.size() - 1, [&](int64_t row) { return ptr[row + 1] <= entry; });
}

/// Calls visit(row, first, last) for each row's share of the entries [begin, end).
template <class Visitor>
void for_each_run(Indices ptr, int64_t begin, int64_t end, const Visitor& visit) {
  for (int64_t row = row_of_entry(ptr, begin); begin < end; ++row) {
    const int64_t last = std::min(ptr[row + 1], end);
    visit(row, begin, last);
    begin = last;
  }
}

/// Writes the row of each entry in [begin, end) to rows[0, end - begin). Whatever `ptr`
/// holds by now, those are rows that it has.
void expand_rows(const Indices& ptr, int64_t begin, int64_t end, int64_t* rows);

}  // namespace sparsel::cpu
