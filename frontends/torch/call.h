// Torch's calling convention: arguments and results are 64-bit words on a stack that we own.
#pragma once

#include <bit>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "context.h"

namespace sparsel::pytorch {

/// The context for an operator's device. Each library, for CPU or GPU, supplies its own.
std::unique_ptr<TorchContext> make_context(Device device);

/// One call of an operator.
class Call {
 public:
  /// `parameters` names the arguments, separated by spaces. A bare name is a tensor, and "name#" an
  /// int, a float or a bool. "[]" after either makes a list, and a final "?" allows None. All
  /// tensors are taken over at once, so none can leak.
  Call(std::string_view operator_name, std::string_view parameters, uint64_t* stack,
       uint64_t arguments);

  Context& context() { return *context_; }

  // Each of these takes the next argument.
  View tensor();
  std::optional<View> optional_tensor();
  MutableView mutable_tensor();
  std::optional<MutableView> optional_mutable_tensor();
  MutableView staged_tensor();  // May be strided; changes then take effect with write_back.
  std::vector<View> tensors();  // None counts as an empty list.
  int64_t integer() { return static_cast<int64_t>(next().word); }
  std::optional<int64_t> optional_integer();
  std::vector<int64_t> integers() { return std::move(next().integers); }
  double number() { return std::bit_cast<double>(next().word); }
  bool flag() { return (next().word & 0xFF) != 0; }

  void write_back() { context_->write_back(); }
  std::string_view expanded_argument() const { return context_->expanded_argument(); }

  /// Each result is an Array, an optional one, a vector of them, or an integer.
  template <class... Results>
  void give(Results&&... results) {
    uint64_t* slot = stack_;
    ((*slot++ = to_word(std::forward<Results>(results))), ...);
  }

 private:
  struct Argument {
    Argument(std::string_view parameter, uint64_t given);

    std::string_view name;
    bool is_none = false;
    uint64_t word = 0;
    std::optional<Tensor> tensor;
    std::vector<Tensor> tensors;
    std::vector<int64_t> integers;
  };

  static uint64_t to_word(uint64_t integer) { return integer; }
  static uint64_t to_word(Array array);
  static uint64_t to_word(std::optional<Array> array);
  static uint64_t to_word(std::vector<Array> arrays);

  Argument& next() { return arguments_[next_++]; }
  Device first_device() const;
  void require_tensor() const;

  std::string_view operator_name_;
  uint64_t* stack_;
  size_t next_ = 0;
  std::vector<Argument> arguments_;
  std::unique_ptr<TorchContext> context_;
};

}  // namespace sparsel::pytorch
