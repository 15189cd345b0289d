// Torch's calling convention: arguments and results are 64-bit words on a stack that we own.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string_view>

#include "context.h"

namespace sparsel::pytorch {

/// The context for an operator's device. Each library, for CPU or GPU, supplies its own.
std::unique_ptr<TorchContext> make_context(Device device);

/// One call of an operator.
class Call {
 public:
  static constexpr size_t kMaxArguments = 12;

  /// `parameters` names the arguments, separated by spaces: "name" is a tensor, "name?" an optional
  /// one, and "name#" an integer or a bool. All tensors are taken over at once, so none can leak.
  Call(std::string_view operator_name, std::string_view parameters, uint64_t* stack,
       uint64_t arguments);

  Context& context() { return *context_; }

  // Each of these takes the next argument.
  View tensor();
  std::optional<View> optional_tensor();
  int64_t integer() { return static_cast<int64_t>(stack_[next_++]); }
  bool flag() { return (stack_[next_++] & 0xFF) != 0; }

  template <class... Arrays>
  void give(Arrays&&... results) {
    uint64_t* slot = stack_;
    ((*slot++ = reinterpret_cast<uintptr_t>(std::forward<Arrays>(results).release().release())),
     ...);
  }

  void give_integer(uint64_t result) { stack_[0] = result; }

 private:
  std::string_view operator_name_;
  uint64_t* stack_;
  size_t next_ = 0;
  std::array<std::string_view, kMaxArguments> names_;
  std::array<std::optional<Tensor>, kMaxArguments> tensors_;
  std::unique_ptr<TorchContext> context_;
};

}  // namespace sparsel::pytorch
