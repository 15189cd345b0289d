// One run of a kernel: its inputs as views, its outputs, and TensorFlow's memory and threads.
#pragma once

#include <optional>

#include "counts.h"
#include "sparsel/context.h"
#include "status.h"

struct TF_OpKernelContext;

namespace sparsel::device {
class Stream;
}  // namespace sparsel::device

namespace sparsel::tf {

class Call : private Context {
 public:
  explicit Call(TF_OpKernelContext* kernel_context);

  /// Allocates tensors, and runs loops on the intra-op thread pool. For a kernel of the SPARSEL
  /// device, it has that device's back end and stream.
  Context& context() { return *this; }
  TF_OpKernelContext* handle() const { return kernel_context_; }
  CountedRun& count() { return count_; }

  int inputs() const;
  bool is_variable(int index) const;
  /// Valid until the kernel returns.
  View input(int index) const;
  /// Likewise, in the memory that context() works on, even if the input came in host memory.
  View resident_input(int index);

  /// The one element of an input in host memory, of an index dtype or of float32 or float64.
  int64_t integer(int index) const;
  double number(int index) const;
  /// Likewise for all elements of an index dtype, in order.
  std::vector<int64_t> integers(int index) const;

  /// A copy, in the memory that context() works on, of elements in host memory.
  Array upload(const View& on_host);
  /// Waits for the work that is queued, and copies elements of that memory to the host.
  void download(const View& elements, void* to);
  /// Likewise for elements of an index dtype.
  std::vector<int64_t> download_integers(const View& elements);

  DType output_dtype(int index) const;
  /// Allocates an output. It takes over the memory of one of the `spare` inputs, if that has as
  /// many elements of its dtype and nothing else needs it. Views of that input stay valid.
  MutableView output(int index, const Shape& shape, std::initializer_list<int> spare = {});
  /// `result` comes from context(). With `shape`, of as many elements, it is reshaped.
  void set_output(int index, Array result, const std::optional<Shape>& shape = std::nullopt);
  /// Makes an input an output too, without a copy.
  void forward(int input, int output, const std::optional<Shape>& shape = std::nullopt);

 private:
  Call(TF_OpKernelContext* kernel_context, sparsel::device::Stream* stream);

  /// Throws for what TensorFlow would abort on, or wait ten seconds for.
  int64_t checked_bytes(DType dtype, const Shape& shape) const;

  Array allocate(DType dtype, const Shape& shape) override;
  void* stream() const override;
  int threads() const override;
  void parallel_for(int workers, FunctionRef<void(int)> work) override;

  TF_OpKernelContext* kernel_context_;
  /// Null on the CPU.
  sparsel::device::Stream* stream_;
  std::vector<Array> uploads_;
  Status status_;
  CountedRun count_;
};

}  // namespace sparsel::tf
