// Errors that carry an ABI result code, and the log.
#pragma once

#include <atomic>
#include <cerrno>
#include <concepts>
#include <cstdio>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

#include "sparsel/net/types.h"

namespace sparsel::net {

inline void append(std::string& message, std::string_view part) { message += part; }
void append(std::string& message, std::integral auto part) { message += std::to_string(part); }

template <class... Parts>
std::string text(const Parts&... parts) {
  std::string message;
  (append(message, parts), ...);
  return message;
}

template <class... Parts>
void log(const Parts&... parts) {
  std::fputs(text("[NicPlugin] ", parts..., "\n").c_str(), stderr);
}

/// For a fault that each of many channels meets.
template <class... Parts>
void log_once(const Parts&... parts) {
  static std::atomic<size_t> last;
  const size_t message = std::hash<std::string>()(text(parts...));
  if (last.exchange(message) != message) log(parts...);
}

class Error : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Error(HcommResult result, const Parts&... parts)
      : std::runtime_error(text(parts...)), result_(result) {}

  HcommResult result() const { return result_; }

 private:
  HcommResult result_;
};

[[noreturn]] inline void fail_with_errno(std::string_view what, int number = errno) {
  throw Error(HCCL_E_SYSCALL, what, ": ", std::generic_category().message(number));
}

/// Passes on the result of a system call, unless it is negative.
template <std::signed_integral Result>
Result checked(Result result, std::string_view what) {
  if (result < 0) fail_with_errno(what);
  return result;
}

/// Turns an exception into a result at the C boundary. Logs those whose code does not explain them.
template <class Body>
HcommResult guarded(const Body& body) noexcept {
  try {
    body();
    return HCCL_SUCCESS;
  } catch (const Error& error) {
    if (error.result() == HCCL_E_SYSCALL) std::fprintf(stderr, "[NicPlugin] %s\n", error.what());
    return error.result();
  } catch (const std::bad_alloc&) {
    return HCCL_E_MEMORY;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "[NicPlugin] %s\n", error.what());
    return HCCL_E_INTERNAL;
  }
}

template <class... Pointers>
void require_pointers(const Pointers*... pointers) {
  if ((!pointers || ...)) throw Error(HCCL_E_PTR, "a pointer is null");
}

}  // namespace sparsel::net
