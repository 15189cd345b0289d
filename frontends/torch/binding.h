// Calls a function of the core with torch's arguments. The types of its parameters say how each is
// read, so a kernel needs no code here unless it brings a new struct or its schema differs.
#pragma once

#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "call.h"
#include "ops/backend.h"

namespace sparsel::pytorch {

/// Takes a T from the next arguments. A family adds its own structs, whose braces fix the order.
template <class T>
T read(Call& call) = delete;

/// The core checks that the value is one of the enum's.
template <class Enum>
  requires std::is_enum_v<Enum>
Enum read(Call& call) {
  const auto value = static_cast<uint64_t>(call.integer());
  return static_cast<Enum>(value < UINT8_MAX ? value : UINT8_MAX);
}

// clang-format off
template <> inline View read(Call& call) { return call.tensor(); }
template <> inline std::optional<View> read(Call& call) { return call.optional_tensor(); }
template <> inline MutableView read(Call& call) { return call.mutable_tensor(); }
template <> inline std::vector<View> read(Call& call) { return call.tensors(); }
template <> inline int64_t read(Call& call) { return call.integer(); }
template <> inline uint64_t read(Call& call) { return call.integer(); }
template <> inline std::optional<int64_t> read(Call& call) { return call.optional_integer(); }
template <> inline std::vector<int64_t> read(Call& call) { return call.integers(); }
template <> inline double read(Call& call) { return call.number(); }
template <> inline bool read(Call& call) { return call.flag(); }
template <> inline Csr read(Call& call) { return {call.tensor(), call.tensor()}; }
template <> inline Coo read(Call& call) { return {call.tensor(), call.tensor()}; }
template <> inline Carry read(Call& call) { return {call.optional_tensor(), call.flag()}; }
// clang-format on

/// Stands for any member of a struct of results, to count them.
struct AnyResult {
  operator Array() const;
  operator std::vector<Array>() const;
};

template <class Result, size_t Members>
constexpr bool kHasRoomFor = []<size_t... Index>(std::index_sequence<Index...>) {
  return requires { Result{(void(Index), AnyResult{})...}; };
}(std::make_index_sequence<Members>());

/// How many results a struct holds, or 0 if it holds anything else.
template <class Result, size_t Most = 6>
constexpr size_t kResultsIn = kHasRoomFor<Result, Most> ? Most : kResultsIn<Result, Most - 1>;
template <class Result>
constexpr size_t kResultsIn<Result, 1> = 0;

/// The members of a struct are the operator's results, in order.
template <class Result>
void give(Call& call, Result result) {
  const auto give_all = [&](auto&... members) { call.give(std::move(members)...); };
  if constexpr (!std::is_aggregate_v<Result>) {
    give_all(result);
  } else if constexpr (kResultsIn<Result> == 6) {
    auto& [a, b, c, d, e, f] = result;
    give_all(a, b, c, d, e, f);
  } else if constexpr (kResultsIn<Result> == 5) {
    auto& [a, b, c, d, e] = result;
    give_all(a, b, c, d, e);
  } else if constexpr (kResultsIn<Result> == 4) {
    auto& [a, b, c, d] = result;
    give_all(a, b, c, d);
  } else if constexpr (kResultsIn<Result> == 3) {
    auto& [a, b, c] = result;
    give_all(a, b, c);
  } else {
    auto& [a, b] = result;
    give_all(a, b);
  }
}

template <class T>
concept Readable = requires(Call& call) { read<std::remove_cvref_t<T>>(call); };

template <class T>
concept Givable = !std::is_aggregate_v<T> || (kResultsIn<T> > 0);

template <Givable Result, Readable... Parameters>
void invoke(Call& call, Result (*function)(Context&, Parameters...)) {
  const std::tuple<std::remove_cvref_t<Parameters>...> arguments{
      read<std::remove_cvref_t<Parameters>>(call)...};
  call.finish_reading();
  const auto run = [&](const auto&... given) { return function(call.context(), given...); };
  if constexpr (std::is_void_v<Result>) {
    std::apply(run, arguments);
  } else {
    give(call, std::apply(run, arguments));
  }
}

/// A function that reads its arguments and gives its results itself.
inline void invoke(Call& call, void (*function)(Call&)) { function(call); }

/// What implements the operator `sparsel::name`, on a back end that has its kernel.
struct Binding {
  std::string_view name;
  bool (*is_in)(const Backend&);
  void (*run)(Call&);
};

/// For a schema that is not the core's signature: `Adapter` takes its arguments and calls
/// `Operator`.
template <auto Operator, auto Adapter>
constexpr Binding adapted(std::string_view name = kNameOf<Operator>) {
  return {name, [](const Backend& backend) { return backend.find<Operator>() != nullptr; },
          [](Call& call) { invoke(call, Adapter); }};
}

/// The adapters, and then every kernel of the family whose parameters can be read.
template <auto... Operators>
std::vector<Binding> bind(const KernelList<Kernel<Operators>...>& /*family*/,
                          std::vector<Binding> adapters = {}) {
  const auto add = [&]<auto Operator>() {
    if constexpr (requires(Call& call) { invoke(call, Operator); }) {
      adapters.push_back(adapted<Operator, Operator>());
    }
  };
  (add.template operator()<Operators>(), ...);
  return adapters;
}

std::vector<Binding> graph_bindings();
std::vector<Binding> jagged_bindings();
std::vector<Binding> neighbor_bindings();
std::vector<Binding> sampling_bindings();
std::vector<Binding> segment_bindings();
std::vector<Binding> table_bindings();

}  // namespace sparsel::pytorch
