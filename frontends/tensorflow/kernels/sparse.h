// TensorFlow's sparse operators, for the CPU and the device. Each constructor reads the arguments
// and does no work, so that the CPU can still leave a call to the stock kernel.
#pragma once

#include <algorithm>

#include "call.h"
#include "ops/dense/copy.h"
#include "ops/errors.h"
#include "ops/visit.h"
#include "sparsel/segments.h"
#include "sparsel/unique.h"

namespace sparsel::tf {

inline int64_t size_input(const Call& call, int index) {
  require(call.input(index).shape().rank() == 0, "a size must be a scalar");
  return call.integer(index);
}

/// One more than the last of these ids, which the core checks to be the largest.
inline int64_t count_segments(Call& call, const View& segment_ids) {
  if (segment_ids.size() == 0) return 0;
  const auto last = [&]<class Id>(Id id) {
    call.download({segment_ids.data<Id>() + segment_ids.size() - 1, dtype_of<Id>(), {1}}, &id);
    return int64_t{id};
  };
  return std::clamp<int64_t>(visit_index(segment_ids.dtype(), last), -1, INT32_MAX) + 1;
}

/// The ids and the segment ids, which follow the first input.
inline Segments entries_of(Call& call) {
  const View ids = call.resident_input(1);
  return {.index = call.resident_input(2), .col = ids, .grouping = Grouping::kSortedIds};
}

/// SparseTensorDenseMatMul
struct SparseProduct {
  SparseProduct(Call& call, bool adjoint_a, bool its_adjoint_b)
      : matrix{.index = call.resident_input(0),
               .value = call.input(1),
               .grouping = adjoint_a ? Grouping::kSwappedPairs : Grouping::kPairs},
        dense(call.input(3)),
        adjoint_b(its_adjoint_b) {
    require(call.input(2).shape() == Shape{2} && dense.shape().rank() == 2,
            "both factors must be matrices");
    const std::vector<int64_t> sizes = call.integers(2);
    if (sizes[0] < 0 || sizes[1] < 0) {  // The stock kernel may abort.
      throw StatusError(TF_INVALID_ARGUMENT, joined("a_shape must not be negative, but is [",
                                                    sizes[0], ", ", sizes[1], "]"));
    }
    matrix.count = sizes[adjoint_a ? 1 : 0];
    const int64_t inner = sizes[adjoint_a ? 0 : 1];
    require(dense.shape()[adjoint_b ? 1 : 0] == inner, "cannot multiply a matrix of ", inner,
            " columns by ", adjoint_b ? "the transpose of " : "", dense.shape());
  }

  void run(Call& call) const {
    Context& context = call.context();
    std::optional<Array> turned;
    if (adjoint_b) {
      const Shape shape{dense.shape()[1], dense.shape()[0]};
      turned = context.allocate(dense.dtype(), shape);
      sparsel::dense::copy(context, shape, dense, {0, {1, shape[0]}}, *turned,
                           sparsel::dense::row_major(shape));
    }
    const View& rows = turned ? static_cast<const View&>(*turned) : dense;
    call.set_output(0, segment_reduce(context, matrix, rows, Reduce::kSum));
  }

  Segments matrix;
  View dense;
  bool adjoint_b;
};

/// SparseSegmentSum, Mean and SqrtN, with or without a number of segments.
struct SegmentReduction {
  SegmentReduction(Call& call, Reduce its_reduce)
      : data(call.input(0)), entries(entries_of(call)), reduce(its_reduce) {
    entries.count = call.inputs() > 3 ? size_input(call, 3) : count_segments(call, entries.index);
  }

  void run(Call& call) const {
    call.set_output(0, segment_reduce(call.context(), entries, data, reduce));
  }

  View data;
  Segments entries;
  Reduce reduce;
};

/// Their Grad, and their GradV2, which gives only the rows that are named.
struct SegmentGradient {
  SegmentGradient(Call& call, Reduce its_reduce)
      : grad(call.input(0)),
        entries(entries_of(call)),
        reduce(its_reduce),
        rows(size_input(call, 3)) {}

  void run(Call& call) const {
    call.set_output(0, segment_grad(call.context(), entries, grad, reduce, rows));
  }

  void run_for_rows(Call& call) const {
    SparseRows named = segment_grad_rows(call.context(), entries, grad, reduce, rows);
    call.set_output(0, std::move(named.values));
    call.set_output(1, std::move(named.ids));
  }

  View grad;
  Segments entries;
  Reduce reduce;
  int64_t rows;
};

/// UnsortedSegmentSum, and its like.
struct UnsortedReduction {
  explicit UnsortedReduction(Call& call)
      : data(call.input(0)), ids(call.resident_input(1)), segments(size_input(call, 2)) {}

  Array reduced(Call& call, const View& rows, Reduce reduce) const {
    const Segments entries{.index = ids, .grouping = Grouping::kIdsOrNone, .count = segments};
    return segment_reduce(call.context(), entries, rows, reduce);
  }

  void run(Call& call) const { call.set_output(0, reduced(call, data, Reduce::kSum)); }

  /// Whether a segment has more entries than float16 can count. A mean would then divide by
  /// infinity, where TensorFlow's sums, rounded at every step, stop short of it. False for bad
  /// arguments.
  bool count_would_overflow(Call& call) const {
    constexpr int kLargest = 65'504;
    const auto outer = ids.shape().sizes();
    if (data.dtype() != DType::kFloat16 || ids.size() <= kLargest || data.size() == 0 ||
        segments < 0 || segments > INT32_MAX ||
        std::ranges::mismatch(outer, data.shape().sizes()).in1 != outer.end()) {
      return false;
    }
    std::vector<uint16_t> counts(segments);
    bool overflows = false;
    for (const int64_t id : call.download_integers(ids)) {
      if (id >= segments) return false;
      if (id >= 0 && ++counts[id] > kLargest) overflows = true;
    }
    return overflows;
  }

  View data;
  View ids;
  int64_t segments;
};

inline void run_unique(Call& call) {
  Uniques found = unique(call.context(), call.resident_input(0), call.output_dtype(1));
  call.set_output(0, std::move(found.values));
  call.set_output(1, std::move(found.positions));
}

}  // namespace sparsel::tf
