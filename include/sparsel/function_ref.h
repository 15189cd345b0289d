#pragma once

#include <type_traits>
#include <utility>

namespace sparsel {

template <class Signature>
class FunctionRef;

/// Refers to a callable without owning it. Only for parameters: it must not outlive the call.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Function>
    requires std::is_invocable_r_v<Result, const Function&, Args...>
  FunctionRef(const Function& function)
      : function_(&function), call_([](const void* erased, Args... args) -> Result {
          return (*static_cast<const Function*>(erased))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(function_, std::forward<Args>(args)...); }

 private:
  const void* function_;
  Result (*call_)(const void*, Args...);
};

}  // namespace sparsel
