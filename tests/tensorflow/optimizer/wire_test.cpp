#include <gtest/gtest.h>

#include "listing.h"

namespace sparsel::graph::test {
namespace {

using namespace std::string_literals;

std::string graph_of(const Message& node) {
  return std::string(Message().add_bytes(1, node.bytes()).bytes());
}

TEST(Wire, MatchesTheEncodingOfProtocolBuffers) {
  const Message message = Message().add_integer(1, 150).add_bytes(2, "hi").add_float(3, 1);
  EXPECT_EQ(message.bytes(), "\x08\x96\x01\x12\x02hi\x1d\0\0\x80\x3f"s);
  EXPECT_EQ(integer_field(Message().add_integer(9, -1).bytes(), 9), -1);
  EXPECT_EQ(integer_fields("\x22\x03\x03\x8e\x02\x20\x07", 4), (Integers{3, 270, 7}));
}

TEST(Wire, RefusesBrokenMessages) {
  for (const std::string& bytes : {"\x08"s, "\x12\x05hi"s, "\x0b"s, "\0\0"s, "\x0d\x01"s,
                                   "\x08" + std::string(10, '\xff') + "\x01"}) {
    EXPECT_THROW(fields_of(bytes), Malformed);
  }
}

TEST(Wire, UnknownFieldsPassThrough) {
  const Message strange = Message().add_integer(77, 5).add_float(78, 2).add_bytes(79, "\xff\xff");
  const Message attr = Message().add_bytes(1, "new").add_bytes(2, strange.bytes());
  Message node;
  node.add_bytes(1, "a").add_bytes(2, "Op").add_bytes(3, "a:2").add_bytes(3, "^a");
  node.add_bytes(5, attr.bytes()).add_encoded(strange.bytes());
  const std::string graph_def = graph_of(node).append(strange.bytes());
  EXPECT_EQ(Graph(graph_def, Facts{}).serialize(), graph_def);
}

TEST(Wire, RefusesInputsThatNameNothing) {
  for (const char* input : {"b", "^b", "a:", "a:x", "a:-1", "a:99999999999", "^a:0"}) {
    EXPECT_THROW(Graph(graph_of(Message().add_bytes(1, "a").add_bytes(3, input)), Facts{}),
                 Malformed)
        << input;
  }
}

TEST(Wire, TheLastListedElementOfAConstantStandsForTheRest) {
  Attrs attrs;
  attrs.set_constant("short", {DataType::kInt64, {4}, {5, -7}, {}});
  attrs.set_constant("vast", {DataType::kFloat, {1 << 20, 1 << 20}, {}, {1}});
  EXPECT_EQ(attrs.constant("short")->integers, (Integers{5, -7, -7, -7}));
  EXPECT_FALSE(attrs.constant("vast"));
}

}  // namespace
}  // namespace sparsel::graph::test
