// TensorFlow's sparse operators. No stock kernel stands behind these, so they serve every size.
#include "kernels/sparse.h"

#include <numeric>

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
    if (attributes.op().starts_with("SparseSegmentMean")) combiner = Combiner::kMean;
    if (attributes.op().starts_with("SparseSegmentSqrtN")) combiner = Combiner::kSqrtN;
  }

  void operator()(Call& call) const { (Arguments(call, combiner).*Run)(call); }

  Combiner combiner = Combiner::kSum;
};

/// A weighted lookup ends in this.
struct SegmentSum {
  void operator()(Call& call) const {
    const View data = call.input(0);
    const View segment_ids = call.resident_input(1);
    require(data.shape().rank() > 0 && segment_ids.shape() == Shape{data.shape()[0]},
            "segment_ids must have an id for each row of ", data.shape(), ", but has shape ",
            segment_ids.shape());
    std::vector<int64_t> places(segment_ids.size());
    std::iota(places.begin(), places.end(), 0);
    const Array ids = call.upload({places.data(), DType::kInt64, segment_ids.shape()});
    call.set_output(0, sparse_segment_reduce(call.context(), data, {ids, segment_ids},
                                             count_segments(call, segment_ids)));
  }
};

struct UnsortedSegmentSum {
  void operator()(Call& call) const {
    const UnsortedSum sum(call);
    if (sum.count_would_overflow(call)) return round_at_every_step(call, sum);
    sum.run(call);
  }

  /// As the stock kernel does, which serves such a call on the CPU.
  static void round_at_every_step(Call& call, const UnsortedSum& sum) {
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

const Kernels kKernels([] {
  serve_with_ids<SparseMatMul>("SparseTensorDenseMatMul", {{{"T", floats()}}, {"a_shape"}},
                               {{"a_indices", "Tindices"}});
  serve_with_ids<SegmentSum>("SegmentSum", {{{"T", floats()}}}, {{"segment_ids", "Tindices"}});
  serve_with_ids<UnsortedSegmentSum>("UnsortedSegmentSum", {{{"T", floats()}}, {"num_segments"}},
                                     {{"segment_ids", "Tindices"}});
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
