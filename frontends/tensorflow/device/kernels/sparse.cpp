// TensorFlow's sparse operators. No stock kernel stands behind these, so they serve every size.
#include "kernels/sparse.h"

#include <limits>

#include "device/kernels/arguments.h"
#include "kernels/ids.h"

namespace sparsel::tf::device {
namespace {

struct SparseMatMul {
  explicit SparseMatMul(const Attributes& attributes)
      : adjoint_a(attributes.flag("adjoint_a")), adjoint_b(attributes.flag("adjoint_b")) {}

  void operator()(Call& call) const { SparseProduct(call, adjoint_a, adjoint_b).run(call); }

  bool adjoint_a;
  bool adjoint_b;
};

template <class Arguments, void (Arguments::*Run)(Call&) const = &Arguments::run>
struct SparseSegment {
  explicit SparseSegment(const Attributes& attributes) {
    if (attributes.op().starts_with("SparseSegmentMean")) combiner = Reduce::kMean;
    if (attributes.op().starts_with("SparseSegmentSqrtN")) combiner = Reduce::kSqrtN;
  }

  void operator()(Call& call) const { (Arguments(call, combiner).*Run)(call); }

  Reduce combiner = Reduce::kSum;
};

/// SegmentSum, in which a weighted lookup ends, and its like.
template <Reduce Kind>
struct SortedSegment {
  void operator()(Call& call) const {
    const View data = call.input(0);
    const View segment_ids = call.resident_input(1);
    require(data.shape().rank() > 0 && segment_ids.shape() == Shape{data.shape()[0]},
            "segment_ids must have an id for each row of ", data.shape(), ", but has shape ",
            segment_ids.shape());
    const Segments entries{.index = segment_ids,
                           .grouping = Grouping::kSortedIds,
                           .count = count_segments(call, segment_ids)};
    call.set_output(0, segment_reduce(call.context(), entries, data, Kind));
  }
};

struct UnsortedSegmentProd {
  void operator()(Call& call) const {
    const UnsortedReduction rows(call);
    call.set_output(0, rows.reduced(call, rows.data, Reduce::kProduct));
  }
};

double largest(DType dtype) {
  if (dtype == DType::kFloat16) return 65'504;
  if (dtype == DType::kBFloat16) return 0x1.FEp127;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::max()
                                  : std::numeric_limits<double>::max();
}

/// TensorFlow starts each segment at the finite number that loses to all others.
template <Reduce Kind>
struct UnsortedExtreme {
  void operator()(Call& call) const {
    Context& context = call.context();
    const UnsortedReduction rows(call);
    const DType dtype = rows.data.dtype();
    const Array best = rows.reduced(call, rows.data, Kind);

    const Array ones = context.allocate(dtype, rows.ids.shape());
    fill(context, 1, ones);
    const Array marks = rows.reduced(call, ones, Reduce::kMax);
    ShapeBuilder column;
    column.add(rows.segments);
    while (column.rank() < best.shape().rank()) column.add(1);
    const View has_entries(marks.data(), dtype, column.shape());

    const Array start = context.allocate(dtype, {});
    fill(context, Kind == Reduce::kMax ? -largest(dtype) : largest(dtype), start);
    dense::map(context, Kind == Reduce::kMax ? Function::kMaximum : Function::kMinimum,
               {best, start}, best);
    dense::map(context, Function::kSelect, {has_entries, best, start},
               call.output(0, best.shape()));
  }
};

struct UnsortedSegmentSum {
  void operator()(Call& call) const {
    const UnsortedReduction sum(call);
    if (sum.count_would_overflow(call)) return round_at_every_step(call, sum);
    sum.run(call);
  }

  /// As the stock kernel does, which serves such a call on the CPU.
  static void round_at_every_step(Call& call, const UnsortedReduction& sum) {
    const auto row = sum.data.shape().sizes().subspan(sum.ids.shape().rank());
    std::vector<int64_t> sizes{sum.segments};
    sizes.insert(sizes.end(), row.begin(), row.end());
    const Shape shape(sizes);
    const int64_t width = Shape(row).elements();
    std::vector<_Float16> terms(sum.data.size());
    std::vector<_Float16> sums(shape.elements());
    call.download(sum.data, terms.data());
    const std::vector<int64_t> ids = call.download_integers(sum.ids);
    for (int64_t entry = 0; entry < std::ssize(ids); ++entry) {
      for (int64_t at = 0; at < width && ids[entry] >= 0; ++at) {
        sums[(ids[entry] * width) + at] += terms[(entry * width) + at];
      }
    }
    call.set_output(0, call.upload({sums.data(), DType::kFloat16, shape}));
  }
};

struct Unique {
  void operator()(Call& call) const { run_unique(call); }
};

template <class Kernel>
void serve_segments(const std::string& op, std::vector<const char*> on_host = {}) {
  serve_with_ids<Kernel>(op.c_str(), {{{"T", floats()}}, std::move(on_host)},
                         {{"indices", "Tidx"}, {"segment_ids", "Tsegmentids"}});
}

template <Reduce Kind>
void serve_sorted(const char* op) {
  serve_with_ids<SortedSegment<Kind>>(op, {{{"T", floats()}}}, {{"segment_ids", "Tindices"}});
}

template <class Kernel>
void serve_unsorted(const char* op) {
  serve_with_ids<Kernel>(op, {{{"T", floats()}}, {"num_segments"}}, {{"segment_ids", "Tindices"}});
}

const Kernels kKernels([] {
  serve_with_ids<SparseMatMul>("SparseTensorDenseMatMul", {{{"T", floats()}}, {"a_shape"}},
                               {{"a_indices", "Tindices"}});
  serve_sorted<Reduce::kSum>("SegmentSum");
  serve_sorted<Reduce::kMean>("SegmentMean");
  serve_sorted<Reduce::kMin>("SegmentMin");
  serve_sorted<Reduce::kMax>("SegmentMax");
  serve_sorted<Reduce::kProduct>("SegmentProd");
  serve_unsorted<UnsortedSegmentSum>("UnsortedSegmentSum");
  serve_unsorted<UnsortedSegmentProd>("UnsortedSegmentProd");
  serve_unsorted<UnsortedExtreme<Reduce::kMin>>("UnsortedSegmentMin");
  serve_unsorted<UnsortedExtreme<Reduce::kMax>>("UnsortedSegmentMax");
  serve_with_ids<Unique>("Unique", {}, {{"x", "T"}});
  for (const std::string op : {"SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"}) {
    serve_segments<SparseSegment<SegmentReduction>>(op);
    serve_segments<SparseSegment<SegmentReduction>>(op + "WithNumSegments", {"num_segments"});
    serve_segments<SparseSegment<SegmentGradient>>(op + "Grad", {"output_dim0"});
    serve_segments<SparseSegment<SegmentGradient, &SegmentGradient::run_for_rows>>(
        op + "GradV2", {"dense_output_dim0"});
  }
});

}  // namespace
}  // namespace sparsel::tf::device
