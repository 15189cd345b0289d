// The wording of errors, shared by the argument checks and the back ends.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "sparsel/array.h"

namespace sparsel {

inline std::string to_text(std::string_view text) { return std::string(text); }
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

template <class Error = std::invalid_argument, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Error(joined(parts...));
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

inline std::string describe_id(std::string_view name, int64_t at, int64_t id, int64_t bound) {
  return joined(name, "[", at, "] is ", id, ", outside [0, ", bound, ")");
}

[[noreturn]] inline void fail_id(std::string_view name, int64_t at, int64_t id, int64_t bound) {
  fail<std::out_of_range>(describe_id(name, at, id, bound));
}

[[noreturn]] inline void fail_negative(std::string_view name, int64_t at, int64_t number) {
  fail(name, "[", at, "] must be >= 0, but is ", number);
}

[[noreturn]] inline void fail_decrease(std::string_view name, int64_t at, int64_t id,
                                       int64_t previous) {
  fail(name, " must not decrease, but ", name, "[", at, "] is ", id, " after ", previous);
}

[[noreturn]] inline void fail_past_end(std::string_view name, int64_t at, int64_t offset,
                                       int64_t end) {
  fail(name, "[", at, "] is ", offset, ", past the end at ", end);
}

[[noreturn]] inline void fail_span(std::string_view name, int64_t first, int64_t last,
                                   int64_t entries) {
  fail(name, " must run from 0 to ", entries, ", but runs from ", first, " to ", last);
}

/// Runs an operator's body, and puts the operator's name before any error of ours.
template <class Body>
auto run_operator(std::string_view name, const Body& body) {
  try {
    return body();
  } catch (const std::out_of_range& error) {
    fail<std::out_of_range>(name, ": ", error.what());
  } catch (const std::invalid_argument& error) {
    fail(name, ": ", error.what());
  }
}

}  // namespace sparsel
