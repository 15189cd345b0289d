#include "cpu/indices.h"

#include <atomic>

#include "cpu/parallel.h"
#include "ops/errors.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kScanGrain = 8 * kGrain;  // A vectorised scan is that much quicker per element.

/// Throws unless pointers, the first of which is not negative, ascend.
int64_t check_steps(Context& context, std::string_view name, Indices pointers) {
  const int64_t rows = pointers.size() - 1;
  std::atomic<int64_t> length_bits = 0;
  parallel_ranges(context, rows, kScanGrain, [&](int64_t begin, int64_t end) {
    length_bits |= kernels().or_of_steps(pointers.raw(), begin, end);
  });
  for (int64_t row = 1; length_bits < 0 && row <= rows; ++row) {
    if (pointers[row] < pointers[row - 1])
      fail_decrease(name, row, pointers[row], pointers[row - 1]);
  }
  if (length_bits < 0) fail_changed();
  return length_bits;
}

}  // namespace

void check_id_range(std::string_view name, const View& ids, int64_t begin, int64_t end,
                    int64_t bound) {
  const Indices indices(ids);
  if (kernels().ids_are_valid(indices.raw(), begin, end, bound)) return;
  for (; begin < end; ++begin) {
    if (const int64_t id = indices[begin]; !is_valid_id(id, bound)) fail_id(name, begin, id, bound);
  }
  fail_changed();
}

void check_ids(Context& context, std::string_view name, const View& ids, int64_t bound) {
  parallel_ranges(context, ids.size(), kScanGrain, [&](int64_t begin, int64_t end) {
    check_id_range(name, ids, begin, end, bound);
  });
}

Array checked_ids(Context& context, std::string_view name, const View& ids, int64_t bound) {
  Array copy = snapshot(context, ids);
  check_ids(context, name, copy, bound);
  return copy;
}

int64_t check_pointers(Context& context, std::string_view name, const View& ptr, int64_t entries) {
  const Indices pointers(ptr);
  const int64_t rows = ptr.size() - 1;
  if (pointers[0] != 0 || pointers[rows] != entries) {
    fail_span(name, pointers[0], pointers[rows], entries);
  }
  return check_steps(context, name, pointers);
}

int64_t check_offsets(Context& context, std::string_view name, const View& offsets, int64_t limit) {
  const Indices pointers(offsets);
  const int64_t last = offsets.size() - 1;
  const int64_t end = pointers[last];
  if (pointers[0] < 0) fail_negative(name, 0, pointers[0]);
  check_steps(context, name, pointers);
  if (end > limit) fail_past_end(name, last, end, limit);
  if (end < 0) fail_changed();
  return end;
}

std::vector<int64_t> to_vector(const View& indices) {
  return visit_index(indices.dtype(), [&]<class T>(T) {
    return std::vector<int64_t>(indices.data<T>(), indices.data<T>() + indices.size());
  });
}

std::vector<int64_t> checked_sizes(std::string_view name, const View& sizes) {
  std::vector<int64_t> copy = to_vector(sizes);
  for (int64_t at = 0; at < sizes.size(); ++at) {
    if (copy[at] < 0) fail_negative(name, at, copy[at]);
  }
  return copy;
}

void expand_rows(const Indices& ptr, int64_t begin, int64_t end, int64_t* rows) {
  const int64_t last_row = ptr.size() - 2;
  kernels().expand_rows(ptr.raw(), std::min(row_of_entry(ptr, begin), last_row), last_row, begin,
                        end, rows);
}

}  // namespace sparsel::cpu
