#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace sparsel::net {

/// The name of an element type, as it travels. A longer one is cut.
class TypeName {
 public:
  TypeName() = default;
  explicit TypeName(std::string_view name) { name.copy(letters_.data(), letters_.size()); }

  std::string_view view() const {
    return {letters_.begin(), std::find(letters_.begin(), letters_.end(), '\0')};
  }
  bool operator==(const TypeName&) const = default;

 private:
  std::array<char, 24> letters_{};
};

}  // namespace sparsel::net
