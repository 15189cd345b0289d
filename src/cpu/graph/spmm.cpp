// Deals rows out to threads, and feeds them in batches to the gather-and-reduce kernel.
#include "cpu/graph/spmm.h"

#include <algorithm>
#include <cmath>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/loops/row_walk.h"
#include "cpu/parallel.h"
#include "cpu/simd/elements.h"
#include "cpu/simd_kernels.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

template <class T>
void combine(Reduce reduce, int64_t length, int64_t width, Accumulator<T>* partials,
             int64_t* partial_args, T* out, int64_t* arg) {
  using Scalar = Accumulator<T>;
  const bool is_sum = reduce == Reduce::kSum || reduce == Reduce::kMean;
  for (int64_t block = 1; block < ceil_div(length, kBlock); ++block) {
    for (int64_t column = 0, at = block * width; column < width; ++column, ++at) {
      Scalar& total = partials[column];
      const Scalar part = partials[at];
      if (is_sum) {
        total = common::add<Scalar, 1>(total, part);
      } else if (reduce == Reduce::kProduct) {
        total = common::multiply_add<Scalar, 1>(total, part, -Scalar{0});
      } else if ((reduce == Reduce::kMax ? part > total : part < total) ||
                 (std::isnan(part) && !std::isnan(total))) {
        total = part;
        if (arg != nullptr) partial_args[column] = partial_args[at];
      }
    }
  }
  const auto divisor = static_cast<Scalar>(reduce == Reduce::kMean ? length : 1);
  for (int64_t column = 0; column < width; ++column) {
    common::store<1>(out + column, partials[column] / divisor);
  }
  if (arg != nullptr) std::copy_n(partial_args, width, arg);
}

/// One product. The walks over its batch of matrices are laid end to end.
class Reduction {
 public:
  Reduction(Context& context, const Segments& segments, const View& mat, Reduce reduce,
            const MutableView& out, int64_t* arg, int64_t length_bits)
      : segments_(segments),
        mat_(mat),
        walk_(segments.index, entry_count(segments, mat), length_bits),
        sizes_(mat),
        reduce_(reduce),
        out_(out.mutable_data<char>()),
        arg_(arg),
        element_bytes_(size_of(mat.dtype())),
        partial_bytes_(visit_number(
            mat.dtype(), [](auto zero) { return int64_t{sizeof(Accumulator<decltype(zero)>)}; })),
        kernel_(kernels().reduce_kernel(mat.dtype(), reduce, arg != nullptr, sizes_.width)) {
    if (walk_.blocks() == 0) return;
    const int64_t elements = sizes_.batches * walk_.blocks() * sizes_.width;
    partials_.emplace(context, elements * partial_bytes_);
    if (arg != nullptr) partial_args_.emplace(context, elements);
  }

  void run(Context& context) {
    const int64_t path = walk_.steps();
    const int64_t grain = RowWalk::grain(sizes_.width);
    parallel_ranges(context, sizes_.batches * path, grain, [&](int64_t begin, int64_t end) {
      for (int64_t matrix = begin / path; matrix * path < end; ++matrix) {
        reduce(matrix, std::max<int64_t>(begin - matrix * path, 0),
               std::min(end - matrix * path, path));
      }
    });
    const int64_t count = std::ssize(walk_.long_rows());
    parallel_ranges(context, sizes_.batches * count, grain, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) finish(at / count, walk_.long_rows()[at % count]);
    });
  }

 private:
  void reduce(int64_t matrix, int64_t first_step, int64_t end_step) {
    const Gather gather = gather_from(matrix);
    walk_.walk(first_step, end_step, 0, walk_.rows(), [&](RowBatch& batch, int64_t place) {
      if (batch.partial) {
        const int64_t at = (matrix * walk_.blocks() + place) * sizes_.width;
        batch.out = partials_->data() + at * partial_bytes_;
        if (arg_ != nullptr) batch.arg = partial_args_->data() + at;
      } else {
        const int64_t at = (matrix * walk_.rows() + place) * sizes_.width;
        batch.out = out_ + at * element_bytes_;
        if (arg_ != nullptr) batch.arg = arg_ + at;
      }
      run_kernel(gather, batch);
    });
  }

  void finish(int64_t matrix, const LongRow& long_row) {
    const int64_t from = (matrix * walk_.blocks() + long_row.first_block) * sizes_.width;
    const int64_t to = (matrix * segments_.rows() + long_row.row) * sizes_.width;
    combine_blocks(mat_.dtype(), reduce_, long_row.length, sizes_.width,
                   partials_->data() + from * partial_bytes_, out_ + to * element_bytes_,
                   arg_ != nullptr ? partial_args_->data() + from : nullptr,
                   arg_ != nullptr ? arg_ + to : nullptr);
  }

  Gather gather_from(int64_t matrix) const {
    const auto raw = [](const std::optional<View>& view) {
      return view ? Indices(*view).raw() : RawIndices{};
    };
    const int64_t matrix_bytes = sizes_.rows * sizes_.width * element_bytes_;
    return {.table = {mat_.data<char>() + matrix * matrix_bytes, sizes_.rows, sizes_.width},
            .ids = raw(segments_.col),
            .weights = segments_.value ? segments_.value->data() : nullptr,
            .weight_order = raw(segments_.order),
            .entries = entry_count(segments_, mat_),
            .reduce = reduce_,
            .wide_weights = segments_.value && segments_.value->dtype() != mat_.dtype()};
  }

  void run_kernel(const Gather& gather, const RowBatch& batch) const {
    if (kernel_(gather, batch)) return;
    const int64_t end = batch.first_entry + batch.bounds[batch.rows];
    if (segments_.col) check_id_range("col", *segments_.col, batch.first_entry, end, sizes_.rows);
    if (segments_.order) {
      check_id_range("order", *segments_.order, batch.first_entry, end, gather.entries);
    }
    fail_changed();
  }

  const Segments& segments_;
  const View& mat_;
  RowWalk walk_;
  DenseSizes sizes_;
  Reduce reduce_;
  char* out_;
  int64_t* arg_;
  int64_t element_bytes_;
  int64_t partial_bytes_;
  ReduceKernel kernel_;
  std::optional<Scratch<char>> partials_;
  std::optional<Scratch<int64_t>> partial_args_;
};

void multiply(Context& context, const Segments& segments, const View& mat, Reduce reduce,
              const MutableView& out, int64_t* arg) {
  const int64_t length_bits =
      check_pointers(context, "rowptr", segments.index, entry_count(segments, mat));
  if (out.size() > 0) {
    Reduction(context, segments, mat, reduce, out, arg, length_bits).run(context);
  } else if (segments.col) {
    check_ids(context, "col", *segments.col, mat.shape()[-2]);
  }
}

}  // namespace

void combine_blocks(DType dtype, Reduce reduce, int64_t length, int64_t width, void* partials,
                    void* out, int64_t* partial_args, int64_t* arg) {
  visit_number(dtype, [&]<class T>(T) {
    combine(reduce, length, width, static_cast<Accumulator<T>*>(partials), partial_args,
            static_cast<T*>(out), arg);
  });
}

Array spmm(Context& context, const Segments& segments, const View& mat, Reduce reduce) {
  Array out = context.allocate(mat.dtype(), with_rows(mat, segments.rows()));
  multiply(context, segments, mat, reduce, out, nullptr);
  return out;
}

Extremes spmm_with_arg(Context& context, const Segments& segments, const View& mat, Reduce reduce) {
  const Shape shape = with_rows(mat, segments.rows());
  Extremes result{context.allocate(mat.dtype(), shape), context.allocate(DType::kInt64, shape)};
  multiply(context, segments, mat, reduce, result.out, result.arg.mutable_data<int64_t>());
  return result;
}

const Provides<sparsel::spmm, spmm> kSpmm;
const Provides<sparsel::spmm_with_arg, spmm_with_arg> kSpmmWithArg;

}  // namespace sparsel::cpu
