// Torch's calling convention: arguments and results are 64-bit words on a stack that we own.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "context.h"

namespace sparsel::pytorch {

/// One argument of a schema, as python/sparsel/_ops/native.py describes it.
struct Parameter {
  const char* name;
  bool is_tensor;  ///< Or else an int, a float or a bool.
  bool is_list;
  bool is_optional;
};

/// The arguments of one call. All tensors are taken over at once, so none can leak.
class Arguments {
 public:
  static constexpr size_t kMost = 32;

  struct Given {
    bool is_none = false;
    uint64_t word = 0;
    std::optional<Tensor> tensor;
    std::vector<Tensor> tensors;
    std::vector<int64_t> integers;
  };

  Arguments(std::span<const Parameter> parameters, const uint64_t* stack);

  Device first_device() const;
  bool has_next() const { return next_ < parameters_.size(); }

  /// The next argument, and its name.
  std::pair<Given&, std::string_view> take();

 private:
  std::span<const Parameter> parameters_;
  size_t next_ = 0;
  std::array<std::optional<Given>, kMost> given_;  // Only those of the schema are constructed.
};

/// One call of an operator.
class Call {
 public:
  Call(Arguments& arguments, TorchContext& context, uint64_t* stack)
      : arguments_(&arguments), context_(&context), stack_(stack) {}

  TorchContext& context() { return *context_; }

  // Each of these takes the next argument.
  View tensor();
  std::optional<View> optional_tensor();
  MutableView mutable_tensor();
  std::optional<MutableView> optional_mutable_tensor();
  MutableView staged_tensor();  // May be strided; changes then take effect with write_back.
  std::vector<View> tensors();  // None counts as an empty list.
  int64_t integer() { return static_cast<int64_t>(word()); }
  std::optional<int64_t> optional_integer();
  std::vector<int64_t> integers() { return std::move(arguments_->take().first.integers); }
  double number() { return std::bit_cast<double>(word()); }
  bool flag() { return (word() & 0xFF) != 0; }

  /// Throws if the schema has more arguments than were taken.
  void finish_reading() const;

  /// Each result is an Array, an optional one, a vector of them, or an integer.
  template <class... Results>
  void give(Results&&... results) {
    uint64_t* slot = stack_;
    ((*slot++ = to_word(std::forward<Results>(results))), ...);
  }

 private:
  static uint64_t to_word(uint64_t integer) { return integer; }
  static uint64_t to_word(Array array);
  static uint64_t to_word(std::optional<Array> array);
  static uint64_t to_word(std::vector<Array> arrays);

  uint64_t word() { return arguments_->take().first.word; }
  std::pair<const Tensor&, std::string_view> take_tensor();

  Arguments* arguments_;
  TorchContext* context_;
  uint64_t* stack_;
};

}  // namespace sparsel::pytorch
