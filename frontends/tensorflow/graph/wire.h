// The wire format of protocol buffers: enough to read a message's fields and to write new ones.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace sparsel::graph {

class Malformed : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

enum class WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

/// Its views point into the message.
struct Field {
  uint64_t number;
  WireType type;
  uint64_t varint;
  std::string_view bytes;    // Of every type but kVarint.
  std::string_view encoded;  // With the tag, so that a field can be passed on unread.

  bool holds_bytes(uint64_t wanted) const { return number == wanted && type == WireType::kBytes; }
};

// Each reader throws Malformed. Of a field that is repeated but should not be, the last counts.
std::vector<Field> fields_of(std::string_view message);
std::optional<int64_t> integer_field(std::string_view message, uint64_t number);
std::optional<std::string_view> bytes_field(std::string_view message, uint64_t number);
/// A repeated field, packed or not.
std::vector<int64_t> integer_fields(std::string_view message, uint64_t number);
std::vector<float> float_fields(std::string_view message, uint64_t number);

class Message {
 public:
  Message& add_integer(uint64_t number, int64_t value);
  Message& add_float(uint64_t number, float value);
  Message& add_bytes(uint64_t number, std::string_view bytes);
  Message& add_encoded(std::string_view fields);

  std::string_view bytes() const { return bytes_; }
  std::string release() && { return std::move(bytes_); }

 private:
  void add_tag(uint64_t number, WireType type);
  void add_varint(uint64_t value);

  std::string bytes_;
};

}  // namespace sparsel::graph
