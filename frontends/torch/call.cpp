#include "call.h"

#include <algorithm>

#include "ops/errors.h"

namespace sparsel::pytorch {

Call::Call(std::string_view operator_name, std::string_view parameters, uint64_t* stack,
           uint64_t arguments)
    : operator_name_(operator_name), stack_(stack) {
  const auto expected =
      static_cast<uint64_t>(std::count(parameters.begin(), parameters.end(), ' ') + 1);
  require(arguments == expected, operator_name,
          ": the Python package and its library do not match");
  for (size_t at = 0; at < arguments; ++at) {
    std::string_view name = parameters.substr(0, parameters.find(' '));
    parameters.remove_prefix(std::min(name.size() + 1, parameters.size()));
    uint64_t word = stack[at];
    if (name.back() == '#' || word == 0) continue;
    if (name.back() == '?') {
      name.remove_suffix(1);
      word = *std::unique_ptr<uint64_t>(reinterpret_cast<uint64_t*>(word));
    }
    names_[at] = name;
    tensors_[at].emplace(reinterpret_cast<AtenTensorOpaque*>(word));
  }
  const auto* first = std::find_if(tensors_.begin(), tensors_.end(),
                                   [](const auto& tensor) { return tensor.has_value(); });
  require(first != tensors_.end(), operator_name, ": no tensor was given");
  context_ = make_context((*first)->device());
}

View Call::tensor() {
  const std::optional<View> view = optional_tensor();
  require(view.has_value(), operator_name_, ": argument ", static_cast<int64_t>(next_),
          " must be a tensor");
  return *view;
}

std::optional<View> Call::optional_tensor() {
  const size_t at = next_++;
  if (!tensors_[at]) return std::nullopt;
  return run_operator(operator_name_, [&] { return context_->view(names_[at], *tensors_[at]); });
}

}  // namespace sparsel::pytorch
