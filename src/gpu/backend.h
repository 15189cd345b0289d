// How a kernel becomes part of the GPU back end.
#pragma once

#include <type_traits>

#include "gpu/call.h"
#include "ops/backend.h"

namespace sparsel::gpu {

/// gpu_backend(), while the library loads.
Backend& growing_backend() noexcept;

/// A constant of this type, beside `Function`, makes that the GPU's kernel of `Operator`. It takes
/// a Call in place of the Context.
template <auto Operator, auto Function>
struct Provides {
  Provides() noexcept { growing_backend().add<Operator>(run); }

  template <class Result, class... Arguments>
  static Result run(Context& context, Arguments... arguments) {
    Call call(context, kNameOf<Operator>);
    if constexpr (std::is_void_v<Result>) {
      Function(call, arguments...);
      call.finish();
    } else {
      Result result = Function(call, arguments...);
      call.finish();
      return result;
    }
  }
};

}  // namespace sparsel::gpu
