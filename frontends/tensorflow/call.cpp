#include "call.h"

#include <algorithm>

#include "abi.h"
#include "device/device.h"
#include "dtypes.h"
#include "ops/visit.h"
#include "tensorflow/c/kernels.h"
#include "threads.h"

namespace sparsel::tf {
namespace {

Array::Owner own(TF_Tensor* tensor) {
  return {tensor, [](void* owned) { TF_DeleteTensor(static_cast<TF_Tensor*>(owned)); }};
}

TF_Tensor* tensor_of(const Array::Owner& owner) { return static_cast<TF_Tensor*>(owner.get()); }

size_t bytes_of(const View& view) { return view.size() * size_of(view.dtype()); }

View single(const View& view, int index) {
  require(view.size() == 1, "input ", index, " must hold one number, but has shape ", view.shape());
  return view;
}

}  // namespace

Call::Call(TF_OpKernelContext* kernel_context)
    : Call(kernel_context, device::stream_of(kernel_context)) {}

Call::Call(TF_OpKernelContext* kernel_context, device::Stream* stream)
    : Context(stream == nullptr ? cpu_backend() : device::the_device().runtime().backend()),
      kernel_context_(kernel_context),
      stream_(stream),
      count_(op_name(kernel_context)) {}

int Call::inputs() const { return TF_NumInputs(kernel_context_); }

bool Call::is_variable(int index) const {
  return TF_InputDatatype(kernel_context_, index) == TF_RESOURCE;
}

View Call::input(int index) const {
  std::array<int64_t, Shape::kMaxRank> sizes;
  const auto [data, type, rank] = raw_input(kernel_context_, index, sizes.data(), Shape::kMaxRank);
  require(rank <= Shape::kMaxRank, "input ", index, " has ", rank, " dimensions, but at most ",
          Shape::kMaxRank, " work");
  return {data, from_tensorflow(type), Shape(std::span(sizes.data(), rank))};
}

View Call::resident_input(int index) {
  const View view = input(index);
  if (stream_ == nullptr || !TF_IsHostMemoryInput(kernel_context_, index, status_.get())) {
    return view;
  }
  return uploads_.emplace_back(upload(view));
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

std::vector<int64_t> Call::integers(int index) const {
  const View view = input(index);
  return visit_index(view.dtype(), [&]<class T>(T) {
    return std::vector<int64_t>(view.data<T>(), view.data<T>() + view.size());
  });
}

Array Call::upload(const View& on_host) {
  Array copy = allocate(on_host.dtype(), on_host.shape());
  if (stream_ != nullptr) {
    stream_->upload(copy.mutable_data(), on_host.data(), bytes_of(copy));
  } else {
    std::copy_n(on_host.data<char>(), bytes_of(copy), copy.mutable_data<char>());
  }
  return copy;
}

void Call::download(const View& elements, void* to) {
  if (stream_ != nullptr) {
    stream_->copy(to, elements.data(), bytes_of(elements), device::Direction::kToHost);
    stream_->wait();
  } else {
    std::copy_n(elements.data<char>(), bytes_of(elements), static_cast<char*>(to));
  }
}

std::vector<int64_t> Call::download_integers(const View& elements) {
  return visit_index(elements.dtype(), [&]<class T>(T) {
    std::vector<T> copy(elements.size());
    download(elements, copy.data());
    if constexpr (std::is_same_v<T, int64_t>) {
      return copy;
    } else {
      return std::vector<int64_t>(copy.begin(), copy.end());
    }
  });
}

DType Call::output_dtype(int index) const {
  return from_tensorflow(TF_ExpectedOutputDataType(kernel_context_, index));
}

MutableView Call::output(int index, const Shape& shape, std::initializer_list<int> spare) {
  const DType dtype = output_dtype(index);
  checked_bytes(dtype, shape);
  return {raw_output(kernel_context_, index, shape.sizes().data(), shape.rank(), spare), dtype,
          shape};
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

void Call::forward(int input, int output, const std::optional<Shape>& shape) {
  TF_Tensor* tensor = nullptr;
  TF_GetInput(kernel_context_, input, &tensor, status_.get());
  status_.check();
  const Array::Owner owner = own(tensor);
  if (shape) {
    const int64_t elements = TF_TensorElementCount(tensor);
    require(shape->elements() == elements, "cannot reshape ", elements, " elements to ", *shape);
    checked_bytes(DType::kBool, *shape);
    TF_SetShape(tensor, shape->sizes().data(), shape->rank());
  }
  TF_SetOutput(kernel_context_, output, tensor, status_.get());
  status_.check();
}

int64_t Call::checked_bytes(DType dtype, const Shape& shape) const {
  // TensorFlow aborts on a shape whose size overflows, even where another size is 0.
  int64_t bytes = size_of(dtype);
  for (const int64_t size : shape.sizes()) {
    require(!__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes), "shape ", shape,
            " is too large");
  }
  if (shape.elements() == 0) return 0;
  if (stream_ != nullptr && bytes > device::the_device().memory_limit()) {
    throw StatusError(TF_RESOURCE_EXHAUSTED,
                      joined("OOM when allocating tensor with shape ", shape, " and type ", dtype,
                             ": the device has ", device::the_device().memory_limit(), " bytes"));
  }
  return bytes;
}

Array Call::allocate(DType dtype, const Shape& shape) {
  const int64_t bytes = checked_bytes(dtype, shape);
  TF_AllocatorAttributes attributes{TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, /*on_host=*/0};
  Array::Owner owner =
      own(TF_AllocateTemp(kernel_context_, to_tensorflow(dtype), shape.sizes().data(), shape.rank(),
                          &attributes, status_.get()));
  status_.check();
  void* data = TF_TensorData(tensor_of(owner));
  if (stream_ == nullptr) advise_huge_pages(data, bytes);
  return {data, dtype, shape, std::move(owner)};
}

void* Call::stream() const { return stream_ == nullptr ? nullptr : stream_->handle(); }

int Call::threads() const { return threads_of(pool_of(kernel_context_)); }

void Call::parallel_for(int workers, FunctionRef<void(int)> work) {
  tf::parallel_for(pool_of(kernel_context_), workers, work);
}

}  // namespace sparsel::tf
