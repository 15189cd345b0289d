// The wording of errors, shared by the argument checks and the back ends.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "sparsel/array.h"
#include "sparsel/refusal.h"

namespace sparsel {

/// As the first part of an error's words, marks the name of the argument that is at fault.
struct Argument {
  std::string_view name;
};

inline std::string to_text(std::string_view text) { return std::string(text); }
inline std::string to_text(Argument argument) { return std::string(argument.name); }
inline std::string to_text(int64_t number) { return std::to_string(number); }
inline std::string to_text(DType dtype) { return std::string(name_of(dtype)); }
inline std::string to_text(const Shape& shape) { return shape.to_string(); }

template <class... Parts>
std::string joined(const Parts&... parts) {
  std::string text;
  (text.append(to_text(parts)), ...);
  return text;
}

/// For example "offsets[1]".
inline std::string item_name(std::string_view name, int64_t at) {
  return joined(name, "[", at, "]");
}

[[noreturn]] SPARSEL_EXPORT void refuse_with(Refusal::Kind kind, std::string_view argument,
                                             std::string problem);
[[noreturn]] SPARSEL_EXPORT void refuse_in_operator(std::string_view name, Refusal refusal);

template <class Error = std::invalid_argument, class First, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const First& first, const Parts&... parts) {
  constexpr auto kKind = std::is_same_v<Error, std::out_of_range> ? Refusal::Kind::kBadId
                                                                  : Refusal::Kind::kBadArgument;
  if constexpr (!std::is_base_of_v<std::logic_error, Error>) {
    throw Error(joined(first, parts...));
  } else if constexpr (std::is_same_v<First, Argument>) {
    refuse_with(kKind, first.name, joined(parts...));
  } else {
    refuse_with(kKind, "", joined(first, parts...));
  }
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

inline std::string describe_id(std::string_view name, int64_t at, int64_t id, int64_t bound) {
  return joined(name, "[", at, "] is ", id, ", outside [0, ", bound, ")");
}

[[noreturn]] inline void fail_id(std::string_view name, int64_t at, int64_t id, int64_t bound) {
  fail<std::out_of_range>(Argument{name}, describe_id("", at, id, bound));
}

[[noreturn]] inline void fail_negative(std::string_view name, int64_t at, int64_t number) {
  fail(Argument{name}, "[", at, "] must be >= 0, but is ", number);
}

[[noreturn]] inline void fail_decrease(std::string_view name, int64_t at, int64_t id,
                                       int64_t previous) {
  fail(Argument{name}, " must not decrease, but ", name, "[", at, "] is ", id, " after ", previous);
}

[[noreturn]] inline void fail_past_end(std::string_view name, int64_t at, int64_t offset,
                                       int64_t end) {
  fail(Argument{name}, "[", at, "] is ", offset, ", past the end at ", end);
}

[[noreturn]] inline void fail_span(std::string_view name, int64_t first, int64_t last,
                                   int64_t entries) {
  fail(Argument{name}, " must run from 0 to ", entries, ", but runs from ", first, " to ", last);
}

/// Runs an operator's body, and puts the operator's name before any error of ours.
template <class Body>
auto run_operator(std::string_view name, const Body& body) {
  try {
    return body();
  } catch (const Refusal& refusal) {
    refuse_in_operator(name, refusal);
  }
}

}  // namespace sparsel
