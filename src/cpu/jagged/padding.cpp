#include "ops/jagged/padding.h"

#include <algorithm>
#include <array>
#include <vector>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/jagged/overrun.h"
#include "cpu/jagged/segment_writer.h"
#include "cpu/parallel.h"
#include "ops/errors.h"

namespace sparsel::cpu {
namespace {

/// Checked snapshots of each level's offsets.
struct Levels {
  Levels(Context& context, std::span<const View> given) : steady(context) {
    for (size_t level = 0; level < given.size(); ++level) {
      const int64_t limit = level + 1 < given.size() ? given[level + 1].size() - 1 : kNoLimit;
      offsets.push_back(steady(given[level]));
      last = check_offsets(context, item_name("offsets", level), offsets.back(), limit);
    }
  }

  Snapshots steady;
  std::vector<View> offsets;
  int64_t last = 0;
};

/// Copies the rows that a jagged and a padded array share, either way, and pads between them.
template <bool ToPadded>
class Conversion {
 public:
  Conversion(std::span<const View> offsets, const View& source, const MutableView& out,
             uint64_t pattern)
      : offsets_(offsets), source_(source), out_(&out), pattern_(pattern) {
    const View& padded = ToPadded ? out : source;
    const int levels = static_cast<int>(offsets.size());
    int64_t bytes =
        size_of(out.dtype()) * (padded.shape().rank() > levels + 1 ? padded.shape()[-1] : 1);
    row_bytes_ = bytes;
    for (int level = levels - 1; level >= 0; --level) {
      max_lengths_[level] = padded.shape()[level + 1];
      node_bytes_[level] = bytes *= max_lengths_[level];
    }
  }

  void run(Context& context) const {
    const int64_t batch = offsets_[0].size() - 1;
    const int64_t grain = segments_per_task(batch, Bytes(*out_).size);
    parallel_ranges(context, batch, grain, [&](int64_t begin, int64_t end) {
      const int64_t last = end == batch ? Bytes(*out_).size : output_position(end);
      const SegmentWriter writer(*out_, begin == 0 ? 0 : output_position(begin), last, end - begin);
      walk(writer, 0, begin, end, begin * node_bytes_[0]).pad_to(last, pattern_);
    });
  }

 private:
  int64_t output_position(int64_t node) const {
    if constexpr (ToPadded) return node * node_bytes_[0];
    for (const View& level : offsets_) node = Indices(level)[node];
    return node * row_bytes_;
  }

  /// Moves the nodes [begin, end) of a level, the first of which is at byte `padded`.
  SegmentWriter walk(SegmentWriter writer, size_t level, int64_t begin, int64_t end,
                     int64_t padded) const {
    const Indices ptr(offsets_[level]);
    const int64_t max_length = max_lengths_[level];
    const int64_t node_bytes = node_bytes_[level];
    if (level + 1 < offsets_.size()) {
      for (int64_t node = begin; node < end; ++node, padded += node_bytes) {
        const int64_t length = std::min(ptr[node + 1] - ptr[node], max_length);
        writer = walk(writer, level + 1, ptr[node], ptr[node] + length, padded);
      }
      return writer;
    }
    SegmentWriter local = writer;
    const Bytes source = source_;
    const int64_t row_bytes = row_bytes_;
    const uint64_t pattern = pattern_;
    for (int64_t node = begin; node < end; ++node, padded += node_bytes) {
      const int64_t jagged = ptr[node] * row_bytes;
      const int64_t bytes = std::min(ptr[node + 1] - ptr[node], max_length) * row_bytes;
      local.pad_to(ToPadded ? padded : jagged, pattern);
      local.copy(source, ToPadded ? jagged : padded, bytes);
    }
    return local;
  }

  std::span<const View> offsets_;
  Bytes source_;
  const MutableView* out_;
  uint64_t pattern_;
  int64_t row_bytes_;
  std::array<int64_t, kMaxJaggedLevels> max_lengths_{};
  std::array<int64_t, kMaxJaggedLevels> node_bytes_{};
};

template <bool ToPadded>
Array convert(Context& context, std::span<const View> offsets, const View& source,
              const Shape& shape, uint64_t pattern) {
  Array out = context.allocate(source.dtype(), shape);
  if (out.size() == 0 || source.size() == 0) {
    SegmentWriter(out, 0, Bytes(out).size).pad_to(Bytes(out).size, pattern);
  } else {
    Conversion<ToPadded>(offsets, source, out, pattern).run(context);
  }
  return out;
}

}  // namespace

Array jagged_to_padded_dense(Context& context, const View& values, std::span<const View> offsets,
                             std::span<const int64_t> max_lengths, double padding_value) {
  const int64_t rows = values.size() == 0 ? kNoLimit : values.shape()[0];
  const Levels levels(context, offsets);
  const FittedLevels fitted(context, levels.offsets, max_lengths, rows);
  if (fitted.keeps_missing_row()) {
    const int64_t leaves = std::ssize(offsets) - 1;
    fail_past_end(item_name("offsets", leaves), offsets.back().size() - 1, levels.last, rows);
  }
  std::vector<int64_t> shape{offsets[0].size() - 1};
  for (const int64_t length : max_lengths) shape.push_back(length);
  if (values.shape().rank() > 1) shape.push_back(values.shape()[-1]);
  return convert<true>(context, fitted.levels(), values, Shape(shape),
                       padding_pattern(padding_value, values.dtype()));
}

Array dense_to_jagged(Context& context, const View& dense, std::span<const View> offsets,
                      std::optional<int64_t> total_rows) {
  const Levels levels(context, offsets);
  const int64_t last = levels.last;
  const int64_t rows = total_rows.value_or(last);
  const FittedLevels fitted(context, levels.offsets, dense.shape().sizes().subspan(1), rows);
  require(!fitted.keeps_missing_row(), Argument{"total_L"}, " is ", rows, ", but offsets ends at ",
          last);
  const bool has_width = dense.shape().rank() > std::ssize(offsets) + 1;
  return convert<false>(context, fitted.levels(), dense,
                        has_width ? Shape{rows, dense.shape()[-1]} : Shape{rows}, 0);
}

const Provides<sparsel::jagged_to_padded_dense, jagged_to_padded_dense> kJaggedToPaddedDense;
const Provides<sparsel::dense_to_jagged, dense_to_jagged> kDenseToJagged;

}  // namespace sparsel::cpu
