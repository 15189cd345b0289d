#include "call.h"

#include <algorithm>

#include "ops/errors.h"

namespace sparsel::pytorch {
namespace {

bool remove_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

AtenTensorOpaque* as_tensor(uint64_t word) { return reinterpret_cast<AtenTensorOpaque*>(word); }

}  // namespace

Call::Argument::Argument(std::string_view parameter, uint64_t given)
    : name(parameter), word(given) {
  if (remove_suffix(name, "?")) {
    is_none = word == 0;
    if (!is_none) word = *std::unique_ptr<uint64_t>(reinterpret_cast<uint64_t*>(word));
  }
  const bool is_list = remove_suffix(name, "[]");
  const bool is_scalar = remove_suffix(name, "#");
  if (is_none) return;
  if (!is_list) {
    if (!is_scalar && word != 0) tensor.emplace(as_tensor(word));
    return;
  }
  const std::unique_ptr<StableListOpaque, int32_t (*)(StableListOpaque*)> list(
      reinterpret_cast<StableListOpaque*>(word), torch_delete_list);
  size_t size = 0;
  check_status(torch_list_size(list.get(), &size), "measure a list");
  for (size_t at = 0; at < size; ++at) {
    uint64_t item = 0;
    check_status(torch_list_get_item(list.get(), at, &item), "read a list");
    if (is_scalar) {
      integers.push_back(static_cast<int64_t>(item));
    } else {
      tensors.emplace_back(as_tensor(item));
    }
  }
}

Call::Call(std::string_view operator_name, std::string_view parameters, uint64_t* stack,
           uint64_t arguments)
    : operator_name_(operator_name), stack_(stack) {
  const auto expected =
      static_cast<uint64_t>(std::count(parameters.begin(), parameters.end(), ' ') + 1);
  require(arguments == expected, operator_name,
          ": the Python package and its library do not match");
  arguments_.reserve(arguments);
  for (size_t at = 0; at < arguments; ++at) {
    const std::string_view parameter = parameters.substr(0, parameters.find(' '));
    parameters.remove_prefix(std::min(parameter.size() + 1, parameters.size()));
    arguments_.emplace_back(parameter, stack[at]);
  }
  context_ = make_context(first_device());
}

Device Call::first_device() const {
  for (const Argument& argument : arguments_) {
    if (argument.tensor) return argument.tensor->device();
    if (!argument.tensors.empty()) return argument.tensors.front().device();
  }
  fail(operator_name_, ": no tensor was given");
}

void Call::require_tensor() const {
  require(arguments_[next_].tensor.has_value(), operator_name_, ": ", arguments_[next_].name,
          " must be a tensor");
}

View Call::tensor() {
  require_tensor();
  return *optional_tensor();
}

std::optional<View> Call::optional_tensor() {
  const Argument& argument = next();
  if (!argument.tensor) return std::nullopt;
  return run_operator(operator_name_,
                      [&] { return context_->view(argument.name, *argument.tensor); });
}

MutableView Call::mutable_tensor() {
  require_tensor();
  return *optional_mutable_tensor();
}

std::optional<MutableView> Call::optional_mutable_tensor() {
  const Argument& argument = next();
  if (!argument.tensor) return std::nullopt;
  return run_operator(operator_name_,
                      [&] { return context_->mutable_view(argument.name, *argument.tensor); });
}

MutableView Call::staged_tensor() {
  require_tensor();
  const Argument& argument = next();
  return run_operator(operator_name_,
                      [&] { return context_->staged_view(argument.name, *argument.tensor); });
}

std::vector<View> Call::tensors() {
  const Argument& argument = next();
  std::vector<View> views;
  views.reserve(argument.tensors.size());
  for (const Tensor& tensor : argument.tensors) {
    views.push_back(
        run_operator(operator_name_, [&] { return context_->view(argument.name, tensor); }));
  }
  return views;
}

std::optional<int64_t> Call::optional_integer() {
  const Argument& argument = next();
  if (argument.is_none) return std::nullopt;
  return static_cast<int64_t>(argument.word);
}

uint64_t Call::to_word(Array array) {
  return reinterpret_cast<uintptr_t>(std::move(array).release().release());
}

uint64_t Call::to_word(std::optional<Array> array) {
  if (!array) return 0;
  return reinterpret_cast<uintptr_t>(
      std::make_unique<uint64_t>(to_word(std::move(*array))).release());
}

uint64_t Call::to_word(std::vector<Array> arrays) {
  StableListOpaque* list = nullptr;
  check_status(torch_new_list_reserve_size(arrays.size(), &list), "make a list");
  for (Array& array : arrays) {
    check_status(torch_list_push_back(list, to_word(std::move(array))), "fill a list");
  }
  return reinterpret_cast<uintptr_t>(list);
}

}  // namespace sparsel::pytorch
