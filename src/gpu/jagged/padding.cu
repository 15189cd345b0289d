#include "ops/jagged/padding.h"

#include <vector>

#include "gpu/backend.h"
#include "gpu/loops/row_copy.h"

namespace sparsel::gpu {
namespace {

constexpr const char* kLevelNames[kMaxJaggedLevels] = {"offsets[0]", "offsets[1]", "offsets[2]",
                                                       "offsets[3]", "offsets[4]"};

/// The offsets of a level. Those of the last count at most `rows` rows.
Pointers level_of(std::span<const View> offsets, size_t level, int64_t rows) {
  return {offsets[level], level + 1 < offsets.size() ? offsets[level + 1].size() - 1 : rows};
}

void check_levels(Call& call, std::span<const View> offsets) {
  for (size_t level = 0; level < offsets.size(); ++level) {
    check_offsets(call, kLevelNames[level], level_of(offsets, level, INT64_MAX));
  }
}

struct Level {
  RowFinder nodes;
  int64_t max_length = 0;
  int64_t child_rows = 0;  // Of the padded array, under each child of a node.
  Divisor by_rows;         // By those under a node.
};

/// A jagged array beside a padded one that is not empty. Loops over the levels are unrolled, so
/// that these stay in the kernel's parameters.
struct Tree {
  Tree(std::span<const View> offsets, int64_t jagged_rows, const Shape& padded)
      : last(static_cast<int>(offsets.size()) - 1) {
    for (int at = last; at >= 0; --at) {
      levels[at] = {{level_of(offsets, at, jagged_rows)},
                    padded[at + 1],
                    top_rows,
                    Divisor(top_rows * padded[at + 1])};
      top_rows *= padded[at + 1];
    }
  }

  Level levels[kMaxJaggedLevels];
  int last;
  int64_t top_rows = 1;
};

/// Follows a padded row down to the jagged one.
struct Descend {
  SPARSEL_DEVICE Run operator()(int64_t row) const {
    int64_t first_child = 0;
    int64_t children = INT64_MAX;
    SPARSEL_UNROLL
    for (int at = 0; at < kMaxJaggedLevels; ++at) {
      const Level& level = tree.levels[at];
      const Divisor::Result place = level.by_rows.divide(row);
      if (static_cast<int64_t>(place.quotient) >= children) {
        return {Run::kPadding,
                level.max_length * level.child_rows - static_cast<int64_t>(place.remainder)};
      }
      const int64_t node = first_child + static_cast<int64_t>(place.quotient);
      row = static_cast<int64_t>(place.remainder);
      first_child = level.nodes.pointers[node];
      children = std::min(level.nodes.pointers.length(node), level.max_length);
      if (at < tree.last) continue;
      if (row < children) return {first_child + row, children - row};
      return {Run::kPadding, level.max_length - row};
    }
    return {Run::kPadding, 1};
  }

  Tree tree;
};

/// Follows a jagged row up, to find its place in the padded array.
struct Ascend {
  SPARSEL_DEVICE Run operator()(int64_t child) const {
    Run run{0, 1};
    SPARSEL_UNROLL
    for (int at = kMaxJaggedLevels - 1; at >= 0; --at) {
      if (at > tree.last) continue;
      const Level& level = tree.levels[at];
      const Pointers& pointers = level.nodes.pointers;
      if (pointers.rows == 0) return {Run::kPadding, INT64_MAX};
      const int64_t node = level.nodes.row_of(child);
      const int64_t position = child - pointers[node];
      const int64_t length = pointers.length(node);
      const int64_t kept = std::min(length, level.max_length);
      if (position >= length) return {Run::kPadding, INT64_MAX};  // After the last node.
      if (at == tree.last)
        run.rows = (position < 0 ? 0 : position < kept ? kept : length) - position;
      if (position < 0 || position >= kept) return {Run::kPadding, run.rows};
      run.from += position * level.child_rows;
      child = node;
    }
    return {run.from + child * tree.top_rows, run.rows};
  }

  Tree tree;
};

/// Queues complain(the last offset) if the padded array has a place for a row from `rows` on.
template <class Complaint>
void find_missing_rows(Call& call, std::span<const View> offsets, int64_t rows, const Shape& padded,
                       const Complaint& complain) {
  const Pointers leaves(offsets.back(), INT64_MAX);
  const Ascend ascend{{offsets, INT64_MAX, padded}};
  for_each(call, leaves.rows, [=] __device__(int64_t node) {
    const int64_t missing = std::max(leaves[node], rows);
    if (missing < leaves[node + 1] && ascend(missing).from != Run::kPadding) {
      complain(leaves[leaves.rows]);
    }
  });
}

int64_t read_last_offset(Call& call, const View& last_level) {
  const Pointers offsets(last_level, INT64_MAX);
  Array found = allocate<int64_t>(call.context(), 1);
  auto* last = found.mutable_data<int64_t>();
  for_each(call, 1, [=] __device__(int64_t) { *last = offsets[offsets.rows]; });
  return call.read_last(found);
}

}  // namespace

Array jagged_to_padded_dense(Call& call, const View& values, std::span<const View> offsets,
                             std::span<const int64_t> max_lengths, double padding_value) {
  const uint64_t padding = padding_pattern(padding_value, values.dtype());
  const int64_t rows = values.shape()[0];
  check_levels(call, offsets);
  const bool has_width = values.shape().rank() > 1;
  std::vector<int64_t> shape{offsets[0].size() - 1};
  for (const int64_t length : max_lengths) shape.push_back(length);
  if (has_width) shape.push_back(values.shape()[-1]);
  Array out = call.context().allocate(values.dtype(), Shape(shape));
  if (out.size() == 0) return out;
  if (values.size() > 0) {
    const Check check = call.check(kLevelNames[offsets.size() - 1]);
    const int64_t at = offsets.back().size() - 1;
    find_missing_rows(call, offsets, rows, out.shape(), [=] __device__(int64_t last) {
      report(check, {Fault::kPastEnd, at, last, rows});
    });
  }
  copy_rows(call, out, values, has_width ? shape.back() : 1, Descend{{offsets, rows, out.shape()}},
            padding);
  return out;
}

Array dense_to_jagged(Call& call, const View& dense, std::span<const View> offsets,
                      std::optional<int64_t> total_rows) {
  check_levels(call, offsets);
  const int64_t rows = total_rows ? *total_rows : read_last_offset(call, offsets.back());
  const bool has_width = dense.shape().rank() > std::ssize(offsets) + 1;
  const int64_t width = has_width ? dense.shape()[-1] : 1;
  Array out = call.context().allocate(dense.dtype(), has_width ? Shape{rows, width} : Shape{rows});
  if (dense.size() == 0) {
    fill_zeros(call, out);
    return out;
  }
  if (total_rows) {
    const Check check = call.check("total_L is {}, but offsets ends at {}");
    find_missing_rows(call, offsets, rows, dense.shape(),
                      [=] __device__(int64_t last) { refuse(check, 0, rows, last); });
  }
  Tree tree(offsets, rows, dense.shape());
  RowFinder& leaves = tree.levels[tree.last].nodes;
  const RowMap map(call, leaves.pointers);
  leaves = map.finder();
  copy_rows(call, out, dense, width, Ascend{tree});
  return out;
}

const Provides<sparsel::jagged_to_padded_dense, jagged_to_padded_dense> kJaggedToPaddedDense;
const Provides<sparsel::dense_to_jagged, dense_to_jagged> kDenseToJagged;

}  // namespace sparsel::gpu
