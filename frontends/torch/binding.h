// What a family's table of operators is made of.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "call.h"
#include "sparsel/sparse.h"

namespace sparsel::pytorch {

struct Operator {
  const char* name;
  const char* parameters;  // As Call reads them.
  void (*run)(Call&);
};

// Readers take one argument of the core's function from the stack. A family adds its own for
// structs, where braces fix the order of reading.
inline View tensor(Call& call) { return call.tensor(); }
inline std::optional<View> optional_tensor(Call& call) { return call.optional_tensor(); }
inline MutableView mutable_tensor(Call& call) { return call.mutable_tensor(); }
inline std::vector<View> tensors(Call& call) { return call.tensors(); }
inline int64_t integer(Call& call) { return call.integer(); }
inline std::optional<int64_t> optional_integer(Call& call) { return call.optional_integer(); }
inline std::vector<int64_t> integers(Call& call) { return call.integers(); }
inline double number(Call& call) { return call.number(); }
inline bool flag(Call& call) { return call.flag(); }
inline Csr csr(Call& call) { return {call.tensor(), call.tensor()}; }

/// The core checks that the value is one of the enum's.
template <class Enum>
Enum enumerator(Call& call) {
  const auto value = static_cast<uint64_t>(call.integer());
  return static_cast<Enum>(value < UINT8_MAX ? value : UINT8_MAX);
}

/// The members of a struct that are the operator's results, in order. A family specialises this
/// for its own structs. Anything else is a single result.
template <class Result>
inline constexpr std::tuple kResults{};

template <class Result>
void give(Call& call, Result result) {
  if constexpr (std::tuple_size_v<decltype(kResults<Result>)> == 0) {
    call.give(std::move(result));
  } else {
    std::apply([&](auto... members) { call.give(std::move(result.*members)...); },
               kResults<Result>);
  }
}

template <>
inline constexpr std::tuple kResults<CsrArrays>{&CsrArrays::rowptr, &CsrArrays::col,
                                                &CsrArrays::carried};
template <>
inline constexpr std::tuple kResults<CooArrays>{&CooArrays::row, &CooArrays::col,
                                                &CooArrays::carried};

/// Calls `Function` with the context and with what each reader takes from the stack.
template <auto Function, auto... Readers>
void forward(Call& call) {
  const std::tuple<decltype(Readers(call))...> arguments{Readers(call)...};
  const auto run = [&](const auto&... read) { return Function(call.context(), read...); };
  if constexpr (std::is_void_v<decltype(std::apply(run, arguments))>) {
    std::apply(run, arguments);
  } else {
    give(call, std::apply(run, arguments));
  }
}

/// Torch gives a kernel no pointer of its own, so each operator needs a function.
template <const auto& Operators, size_t Index>
void boxed(uint64_t* stack, uint64_t arguments, uint64_t /*results*/) {
  Call call(Operators[Index].name, Operators[Index].parameters, stack, arguments);
  Operators[Index].run(call);
}

/// Implements every operator of a constant array of them.
template <const auto& Operators>
void register_all(TorchLibraryOpaque* library) {
  [&]<size_t... Index>(std::index_sequence<Index...>) {
    (check_status(
         torch_library_impl(library, Operators[Index].name, boxed<Operators, Index>, kAbiVersion),
         "register a kernel"),
     ...);
  }(std::make_index_sequence<Operators.size()>());
}

}  // namespace sparsel::pytorch
