#include "graph/wire.h"

#include <bit>
#include <cstring>

namespace sparsel::graph {
namespace {

static_assert(std::endian::native == std::endian::little, "fixed fields are copied as they lie");

std::string_view take(std::string_view& rest, uint64_t count) {
  if (count > rest.size()) throw Malformed("a field runs past the end of its message");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

uint64_t take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take(rest, 1)[0]);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  throw Malformed("a varint has more than ten bytes");
}

Field take_field(std::string_view& rest) {
  const std::string_view start = rest;
  const uint64_t tag = take_varint(rest);
  Field field{tag >> 3, static_cast<WireType>(tag & 7), 0, {}, {}};
  if (field.number == 0) throw Malformed("a field has the number 0");
  switch (field.type) {
    case WireType::kVarint:
      field.varint = take_varint(rest);
      break;
    case WireType::kBytes:
      field.bytes = take(rest, take_varint(rest));
      break;
    case WireType::kFixed32:
    case WireType::kFixed64:
      field.bytes = take(rest, field.type == WireType::kFixed32 ? 4 : 8);
      break;
    default:
      throw Malformed("a field has an unknown wire type");
  }
  field.encoded = start.substr(0, start.size() - rest.size());
  return field;
}

}  // namespace

std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  while (!message.empty()) fields.push_back(take_field(message));
  return fields;
}

std::optional<int64_t> integer_field(std::string_view message, uint64_t number) {
  std::optional<int64_t> found;
  for (const Field& field : fields_of(message)) {
    if (field.number == number && field.type == WireType::kVarint) found = field.varint;
  }
  return found;
}

std::optional<std::string_view> bytes_field(std::string_view message, uint64_t number) {
  std::optional<std::string_view> found;
  for (const Field& field : fields_of(message)) {
    if (field.holds_bytes(number)) found = field.bytes;
  }
  return found;
}

std::vector<int64_t> integer_fields(std::string_view message, uint64_t number) {
  std::vector<int64_t> values;
  for (Field field : fields_of(message)) {
    if (field.number != number) continue;
    if (field.type == WireType::kVarint) values.push_back(static_cast<int64_t>(field.varint));
    while (!field.bytes.empty()) values.push_back(static_cast<int64_t>(take_varint(field.bytes)));
  }
  return values;
}

std::vector<float> float_fields(std::string_view message, uint64_t number) {
  std::vector<float> values;
  for (Field field : fields_of(message)) {
    while (field.number == number && !field.bytes.empty()) {
      std::memcpy(&values.emplace_back(), take(field.bytes, sizeof(float)).data(), sizeof(float));
    }
  }
  return values;
}

Message& Message::add_integer(uint64_t number, int64_t value) {
  add_tag(number, WireType::kVarint);
  add_varint(static_cast<uint64_t>(value));
  return *this;
}

Message& Message::add_float(uint64_t number, float value) {
  add_tag(number, WireType::kFixed32);
  return add_encoded({reinterpret_cast<const char*>(&value), sizeof(value)});
}

Message& Message::add_bytes(uint64_t number, std::string_view bytes) {
  add_tag(number, WireType::kBytes);
  add_varint(bytes.size());
  return add_encoded(bytes);
}

Message& Message::add_encoded(std::string_view fields) {
  bytes_.append(fields);
  return *this;
}

void Message::add_tag(uint64_t number, WireType type) {
  add_varint(number << 3 | static_cast<uint64_t>(type));
}

void Message::add_varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes_.push_back(static_cast<char>(value | 0x80));
  bytes_.push_back(static_cast<char>(value));
}

}  // namespace sparsel::graph
