// Lends torch's allocator and thread pool to the core, and views torch's tensors.
#pragma once

#include <string_view>
#include <vector>

#include "signals.h"
#include "sparsel/context.h"
#include "stable_abi.h"

namespace sparsel::pytorch {

void check_status(int32_t status, const char* what);

struct Device {
  bool operator==(const Device&) const = default;

  int32_t type;
  int32_t index;
};

/// Owns one reference to a tensor.
class Tensor {
 public:
  explicit Tensor(AtenTensorOpaque* handle);

  AtenTensorOpaque* handle() const { return static_cast<AtenTensorOpaque*>(owner_.get()); }
  Device device() const;
  Array::Owner release() && { return std::move(owner_); }

 private:
  Array::Owner owner_;
};

class TorchContext : public Context {
 public:
  explicit TorchContext(Device device, const Backend& backend = cpu_backend())
      : Context(backend), device_(device) {}

  Array allocate(DType dtype, const Shape& shape) override;
  int threads() const override;
  void parallel_for(int workers, FunctionRef<void(int)> work) override;
  void check_interrupt() override { signals_.poll(); }

  /// The tensor's elements, or a copy that this context keeps if they are strided or misaligned.
  View view(std::string_view name, const Tensor& tensor);

  /// For an argument that is written in place, and so must not need a copy.
  MutableView mutable_view(std::string_view name, const Tensor& tensor);

  /// For an argument that is seldom written. If it needs a copy, write_back returns the changes.
  MutableView staged_view(std::string_view name, const Tensor& tensor);
  void write_back();

  /// A staged argument whose elements share memory, so that write_back would fail, or else empty.
  std::string_view expanded_argument() const { return expanded_argument_; }

 private:
  Device device_;
  SignalWatch signals_;
  std::vector<std::pair<AtenTensorOpaque*, AtenTensorOpaque*>> staged_;  // Arguments and copies.
  std::vector<Array::Owner> copies_;
  std::string_view expanded_argument_;
};

}  // namespace sparsel::pytorch
