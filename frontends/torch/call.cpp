#include "call.h"

#include <memory>

#include "ops/errors.h"

namespace sparsel::pytorch {
namespace {

constexpr const char* kMismatch = "its schema and its kernel take different arguments";

AtenTensorOpaque* as_tensor(uint64_t word) { return reinterpret_cast<AtenTensorOpaque*>(word); }

void unpack(const Parameter& parameter, uint64_t word, Arguments::Given& given) {
  if (parameter.is_optional) {
    given.is_none = word == 0;
    if (given.is_none) return;
    word = *std::unique_ptr<uint64_t>(reinterpret_cast<uint64_t*>(word));
  }
  given.word = word;
  if (!parameter.is_list) {
    if (parameter.is_tensor && word != 0) given.tensor.emplace(as_tensor(word));
    return;
  }
  const std::unique_ptr<StableListOpaque, int32_t (*)(StableListOpaque*)> list(
      reinterpret_cast<StableListOpaque*>(word), torch_delete_list);
  size_t size = 0;
  check_status(torch_list_size(list.get(), &size), "measure a list");
  for (size_t at = 0; at < size; ++at) {
    uint64_t item = 0;
    check_status(torch_list_get_item(list.get(), at, &item), "read a list");
    if (parameter.is_tensor) {
      given.tensors.emplace_back(as_tensor(item));
    } else {
      given.integers.push_back(static_cast<int64_t>(item));
    }
  }
}

}  // namespace

Arguments::Arguments(std::span<const Parameter> parameters, const uint64_t* stack)
    : parameters_(parameters) {
  for (size_t at = 0; at < parameters.size(); ++at)
    unpack(parameters[at], stack[at], given_[at].emplace(Given{}));
}

Device Arguments::first_device() const {
  for (size_t at = 0; at < parameters_.size(); ++at) {
    const Given& given = *given_[at];
    if (given.tensor) return given.tensor->device();
    if (!given.tensors.empty()) return given.tensors.front().device();
  }
  fail("no tensor was given");
}

std::pair<Arguments::Given&, std::string_view> Arguments::take() {
  require(has_next(), kMismatch);
  const size_t at = next_++;
  return {*given_[at], parameters_[at].name};
}

void Call::finish_reading() const { require(!arguments_->has_next(), kMismatch); }

std::pair<const Tensor&, std::string_view> Call::take_tensor() {
  const auto [given, name] = arguments_->take();
  require(given.tensor.has_value(), Argument{name}, " must be a tensor");
  return {*given.tensor, name};
}

View Call::tensor() {
  const auto [given, name] = take_tensor();
  return context_->view(name, given);
}

std::optional<View> Call::optional_tensor() {
  const auto [given, name] = arguments_->take();
  if (!given.tensor) return std::nullopt;
  return context_->view(name, *given.tensor);
}

MutableView Call::mutable_tensor() {
  const auto [given, name] = take_tensor();
  return context_->mutable_view(name, given);
}

std::optional<MutableView> Call::optional_mutable_tensor() {
  const auto [given, name] = arguments_->take();
  if (!given.tensor) return std::nullopt;
  return context_->mutable_view(name, *given.tensor);
}

MutableView Call::staged_tensor() {
  const auto [given, name] = take_tensor();
  return context_->staged_view(name, given);
}

std::vector<View> Call::tensors() {
  const auto [given, name] = arguments_->take();
  std::vector<View> views;
  views.reserve(given.tensors.size());
  for (const Tensor& tensor : given.tensors) views.push_back(context_->view(name, tensor));
  return views;
}

std::optional<int64_t> Call::optional_integer() {
  const Arguments::Given& given = arguments_->take().first;
  if (given.is_none) return std::nullopt;
  return static_cast<int64_t>(given.word);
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
