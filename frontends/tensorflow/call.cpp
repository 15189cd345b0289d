#include "call.h"

#include <atomic>
#include <chrono>

#include "abi.h"
#include "dtypes.h"
#include "ops/visit.h"
#include "tensorflow/c/kernels.h"

namespace sparsel::tf {
namespace {

Array::Owner own(TF_Tensor* tensor) {
  return {tensor, [](void* owned) { TF_DeleteTensor(static_cast<TF_Tensor*>(owned)); }};
}

TF_Tensor* tensor_of(const Array::Owner& owner) { return static_cast<TF_Tensor*>(owner.get()); }

Array::Owner input_tensor(TF_OpKernelContext* context, int index, const Status& status) {
  TF_Tensor* tensor = nullptr;
  TF_GetInput(context, index, &tensor, status.get());
  status.check();
  return own(tensor);
}

View single(const View& view, int index) {
  require(view.size() == 1, "input ", index, " must hold one number, but has shape ", view.shape());
  return view;
}

/// A parallel loop whose shares go to whichever thread asks first. The pool serves other kernels
/// too, so the caller never waits for a thread that has not started: it does that share itself.
class Loop {
 public:
  Loop(int shares, FunctionRef<void(int)> work) : shares_(shares), left_(shares), work_(work) {}

  void help() {
    for (int share = next_++; share < shares_; share = next_++) {
      work_(share);
      if (--left_ == 0) left_.notify_one();
    }
  }

  void wait() const {
    // The others are about to finish, and a thread that sleeps takes longer than that to wake.
    const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
    for (int left = left_; left != 0; left = left_) {
      if (std::chrono::steady_clock::now() > patience) left_.wait(left);
    }
  }

 private:
  int shares_;
  std::atomic<int> next_ = 0;
  std::atomic<int> left_;
  FunctionRef<void(int)> work_;
};

}  // namespace

Call::Call(TF_OpKernelContext* kernel_context)
    : kernel_context_(kernel_context), count_(op_name(kernel_context)) {}

int Call::inputs() const { return TF_NumInputs(kernel_context_); }

bool Call::is_variable(int index) const {
  return TF_InputDatatype(kernel_context_, index) == TF_RESOURCE;
}

View Call::input(int index) const {
  const Array::Owner owner = input_tensor(kernel_context_, index, status_);
  const TF_Tensor* tensor = tensor_of(owner);
  const int rank = TF_NumDims(tensor);
  require(rank <= Shape::kMaxRank, "input ", index, " has ", rank, " dimensions, but at most ",
          Shape::kMaxRank, " work");
  std::array<int64_t, Shape::kMaxRank> sizes{};
  for (int dim = 0; dim < rank; ++dim) sizes[dim] = TF_Dim(tensor, dim);
  return {TF_TensorData(tensor), from_tensorflow(TF_TensorType(tensor)),
          Shape(std::span(sizes.data(), rank))};
}

int64_t Call::integer(int index) const {
  const View view = single(input(index), index);
  return visit_index(view.dtype(), [&]<class T>(T) { return int64_t{*view.data<T>()}; });
}

double Call::number(int index) const {
  const View view = single(input(index), index);
  return visit_dtype<float, double>(view.dtype(),
                                    [&]<class T>(T) { return double{*view.data<T>()}; });
}

DType Call::output_dtype(int index) const {
  return from_tensorflow(TF_ExpectedOutputDataType(kernel_context_, index));
}

void Call::set_output(int index, Array result, const std::optional<Shape>& shape) {
  // An operator may have given its result another shape than it allocated.
  const Shape wanted = shape.value_or(result.shape());
  require(wanted.elements() == result.size(), "cannot reshape ", result.shape(), " to ", wanted);
  const Array::Owner owner = std::move(result).release();
  TF_SetShape(tensor_of(owner), wanted.sizes().data(), wanted.rank());
  TF_SetOutput(kernel_context_, index, tensor_of(owner), status_.get());
  status_.check();
}

void Call::forward(int input, int output) {
  const Array::Owner owner = input_tensor(kernel_context_, input, status_);
  TF_SetOutput(kernel_context_, output, tensor_of(owner), status_.get());
  status_.check();
}

Array Call::allocate(DType dtype, const Shape& shape) {
  // TensorFlow aborts on a shape whose size overflows, even where another size is 0.
  int64_t bytes = size_of(dtype);
  for (const int64_t size : shape.sizes()) {
    require(!__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes), "shape ", shape,
            " is too large");
  }
  TF_AllocatorAttributes attributes{TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, /*on_host=*/0};
  Array::Owner owner =
      own(TF_AllocateTemp(kernel_context_, to_tensorflow(dtype), shape.sizes().data(), shape.rank(),
                          &attributes, status_.get()));
  status_.check();
  void* data = TF_TensorData(tensor_of(owner));
  advise_huge_pages(data, shape.elements() * size_of(dtype));
  return {data, dtype, shape, std::move(owner)};
}

int Call::threads() const { return pool_threads(kernel_context_); }

void Call::parallel_for(int workers, FunctionRef<void(int)> work) {
  const auto loop = std::make_shared<Loop>(workers, work);
  for (int other = 1; other < workers; ++other) schedule(kernel_context_, [loop] { loop->help(); });
  loop->help();
  loop->wait();
}

}  // namespace sparsel::tf
