#include "context.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <new>
#include <stdexcept>
#include <string>

#include "ops/errors.h"

namespace sparsel::pytorch {
namespace {

/// Torch's number for each DType, in the order of that enum.
const auto& torch_dtypes() {
  static const std::array kNumbers{aoti_torch_dtype_bool(),    aoti_torch_dtype_uint8(),
                                   aoti_torch_dtype_int8(),    aoti_torch_dtype_int16(),
                                   aoti_torch_dtype_int32(),   aoti_torch_dtype_int64(),
                                   aoti_torch_dtype_float16(), aoti_torch_dtype_bfloat16(),
                                   aoti_torch_dtype_float32(), aoti_torch_dtype_float64()};
  return kNumbers;
}

std::string describe(Device device) {
  if (device.type == aoti_torch_device_type_cpu()) return "cpu";
  const bool is_cuda = device.type == aoti_torch_device_type_cuda();
  return (is_cuda ? "cuda:" : "device ") + std::to_string(device.index);
}

bool is_expanded(const Tensor& tensor, const Shape& shape) {
  int64_t* strides = nullptr;
  check_status(aoti_torch_get_strides(tensor.handle(), &strides), "describe a tensor");
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (shape[dim] > 1 && strides[dim] == 0) return true;
  }
  return false;
}

std::atomic<bool> torch_threads_are_lost = false;

/// Python sees it as a MemoryError with this text.
class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(const std::string& message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it is copied without throwing.
};

}  // namespace

/// For a forked process in which a loop on torch's threads might wait for its parent's.
extern "C" SPARSEL_EXPORT void sparsel_use_own_threads() { torch_threads_are_lost = true; }

void check_status(int32_t status, const char* what) {
  if (status != 0) fail<std::runtime_error>("torch could not ", what);
}

Tensor::Tensor(AtenTensorOpaque* handle)
    : owner_(handle, [](void* owned) {
        aoti_torch_delete_tensor_object(static_cast<AtenTensorOpaque*>(owned));
      }) {}

Device Tensor::device() const {
  Device device{};
  check_status(aoti_torch_get_device_type(handle(), &device.type) |
                   aoti_torch_get_device_index(handle(), &device.index),
               "tell a tensor's device");
  return device;
}

Array TorchContext::allocate(DType dtype, const Shape& shape) {
  std::array<int64_t, Shape::kMaxRank> strides{};
  uint64_t stride = 1;
  for (int dim = shape.rank() - 1; dim >= 0; --dim) {
    strides[dim] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  AtenTensorOpaque* handle = nullptr;
  if (aoti_torch_empty_strided(shape.rank(), shape.sizes().data(), strides.data(),
                               torch_dtypes()[static_cast<size_t>(dtype)], device_.type,
                               device_.index, &handle) != 0) {
    fail<OutOfMemory>("out of memory on ", describe(device_), " for ", dtype, " of shape ", shape);
  }
  Tensor tensor(handle);
  void* data = nullptr;
  check_status(torch_get_mutable_data_ptr(handle, &data), "give a tensor's memory");
  if (device_.type == aoti_torch_device_type_cpu()) {
    advise_huge_pages(data, shape.elements() * size_of(dtype));
  }
  return {data, dtype, shape, std::move(tensor).release()};
}

int TorchContext::threads() const {
  uint32_t threads = 1;
  check_status(torch_get_num_threads(&threads), "count its threads");
  return static_cast<int>(threads);
}

void TorchContext::parallel_for(int workers, FunctionRef<void(int)> work) {
  if (torch_threads_are_lost) return HostContext(workers).parallel_for(workers, work);
  const auto run = [](int64_t begin, int64_t end, void* erased) {
    for (; begin < end; ++begin) (*static_cast<decltype(work)*>(erased))(static_cast<int>(begin));
  };
  check_status(torch_parallel_for(0, workers, 1, run, &work), "run a parallel loop");
}

View TorchContext::view(std::string_view name, const Tensor& tensor) {
  if (tensor.device() != device_) {
    fail(Argument{name}, " is on ", describe(tensor.device()), ", but the first argument is on ",
         describe(device_));
  }
  int32_t number = 0;
  int64_t rank = 0;
  int64_t* sizes = nullptr;
  bool contiguous = false;
  const void* data = nullptr;
  AtenTensorOpaque* handle = tensor.handle();
  check_status(aoti_torch_get_dtype(handle, &number) | aoti_torch_get_dim(handle, &rank) |
                   aoti_torch_get_sizes(handle, &sizes) |
                   aoti_torch_is_contiguous(handle, &contiguous) |
                   torch_get_const_data_ptr(handle, &data),
               "describe a tensor");
  const auto* found = std::find(torch_dtypes().begin(), torch_dtypes().end(), number);
  require(found != torch_dtypes().end(), Argument{name},
          " must have a real dtype, but has a complex, quantized or other special one");
  const auto dtype = static_cast<DType>(found - torch_dtypes().begin());
  const Shape shape(std::span(sizes, rank));
  require(data != nullptr || shape.elements() == 0, Argument{name}, " of shape ", shape,
          " has no memory");
  if (contiguous && reinterpret_cast<uintptr_t>(data) % size_of(dtype) == 0) {
    return {data, dtype, shape};
  }

  Array copy = allocate(dtype, shape);
  const View elements = copy;
  void* copy_handle = copies_.emplace_back(std::move(copy).release()).get();
  check_status(aoti_torch_copy_(static_cast<AtenTensorOpaque*>(copy_handle), handle, 0),
               "copy a tensor");
  return elements;
}

MutableView TorchContext::mutable_view(std::string_view name, const Tensor& tensor) {
  const size_t copies = copies_.size();
  const MutableView elements = staged_view(name, tensor);
  require(copies_.size() == copies, Argument{name},
          " is written in place, so it must be contiguous and aligned");
  return elements;
}

MutableView TorchContext::staged_view(std::string_view name, const Tensor& tensor) {
  const size_t copies = copies_.size();
  const View elements = view(name, tensor);
  AtenTensorOpaque* written = tensor.handle();
  if (copies_.size() > copies) {
    written = static_cast<AtenTensorOpaque*>(copies_.back().get());
    staged_.emplace_back(tensor.handle(), written);
    if (expanded_argument_.empty() && is_expanded(tensor, elements.shape())) {
      expanded_argument_ = name;
    }
  }
  void* data = nullptr;
  check_status(torch_get_mutable_data_ptr(written, &data), "give a tensor's memory");
  return {data, elements.dtype(), elements.shape()};
}

void TorchContext::write_back() {
  for (const auto& [argument, copy] : staged_) {
    check_status(aoti_torch_copy_(argument, copy, 0), "write to a tensor");
  }
}

}  // namespace sparsel::pytorch
