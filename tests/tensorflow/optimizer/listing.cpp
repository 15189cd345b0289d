#include "listing.h"

#include <sstream>

namespace sparsel::graph::test {
namespace {

/// For example "[2,3]".
Integers numbers_in(const std::string& list) {
  Integers numbers;
  std::istringstream items(list.substr(1, list.size() - 2));
  for (std::string item; std::getline(items, item, ',');) numbers.push_back(std::stoll(item));
  return numbers;
}

std::string entry(std::string_view name, const Message& attr_value) {
  return std::string(Message().add_bytes(1, name).add_bytes(2, attr_value.bytes()).bytes());
}

std::string attribute(const std::string& name, const std::string& value) {
  const std::map<std::string, int64_t> types{
      {"float", 1}, {"double", 2}, {"int32", 3}, {"int16", 5}, {"bfloat16", 14}};
  if (value == "true") return entry(name, Message().add_integer(5, 1));
  if (types.contains(value)) return entry(name, Message().add_integer(6, types.at(value)));
  if (std::isupper(value[0]) != 0) return entry(name, Message().add_bytes(2, value));
  return entry(name, Message().add_integer(3, std::stoll(value)));
}

std::optional<Slots> typed_slots(const Node& node) {
  if (is_among(node.op, {"_Arg", "_Retval", "ReadVariableOp"})) return std::nullopt;
  if (node.op == "Shape") return Slots{{0}, {}};
  if (is_among(node.op, {"Reshape", "Sum", "Transpose", "FusedBatchNormV3"}))
    return Slots{{0}, {0}};
  Slots slots{{}, {0}};
  for (int at = 0; at < std::ssize(node.inputs); ++at) slots.inputs.insert(at);
  return slots;
}

}  // namespace

Listing::Listing(const std::string& text, std::string_view device_type)
    : device_("/job:localhost/replica:0/task:0/device:" + std::string(device_type) + ":0") {
  std::map<std::string, std::string> lines;
  std::istringstream all(text);
  for (std::string line; std::getline(all >> std::ws, line);) {
    lines[line.substr(0, line.find(' '))] = line;
  }
  for (const auto& [name, line] : lines) add_node(line);
  facts_.shape = [this](const std::string& node, int output) {
    const auto found = shapes_.find(node);
    return output == 0 && found != shapes_.end() ? std::optional(found->second) : std::nullopt;
  };
  facts_.typed_slots = typed_slots;
  facts_.has_kernel = [](const Node& node, DataType) { return node.op != "Erf"; };
}

void Listing::add_node(const std::string& line) {
  std::istringstream words(line);
  std::string name;
  std::string op;
  words >> name >> op;
  Message node;
  node.add_bytes(1, name).add_bytes(2, op).add_bytes(4, device_);
  for (const char* type : {"T", "dtype"}) node.add_bytes(5, attribute(type, "float"));
  for (const char* type : {"Tidx", "Tindices", "Tsegmentids", "Tnumsegments"}) {
    node.add_bytes(5, attribute(type, "int32"));
  }
  for (std::string word; words >> word;) {
    if (word == "!") {
      facts_.preserved.insert(name);
    } else if (word[0] == '[') {
      shapes_[name] = numbers_in(word);
    } else if (word[0] == '@') {
      node.add_bytes(4, word.substr(1));
    } else if (const size_t sign = word.find('='); sign != std::string::npos) {
      node.add_bytes(5, attribute(word.substr(0, sign), word.substr(sign + 1)));
    } else {
      node.add_bytes(3, word[0] == '^' || std::isalpha(word[0]) != 0 ? word : add_constant(word));
    }
  }
  graph_def_ += Message().add_bytes(1, node.bytes()).bytes();
}

std::string Listing::add_constant(const std::string& literal) {
  Constant constant{DataType::kInt32, {}, {}, {}};
  if (literal[0] == '{') {
    constant.integers = numbers_in(literal);
    constant.sizes = {std::ssize(constant.integers)};
  } else if (literal.find('.') == std::string::npos) {
    constant.integers = {std::stoll(literal)};
  } else {
    constant = {DataType::kFloat, {}, {}, {std::stof(literal)}};
  }
  std::string name = "constant" + std::to_string(graph_def_.size());
  shapes_[name] = constant.sizes;
  Message node;
  node.add_bytes(1, name).add_bytes(2, "Const");
  Attrs().set_constant("value", constant).write_to(node, 5);
  graph_def_ += Message().add_bytes(1, node.bytes()).bytes();
  return name;
}

Rewritten::Rewritten(std::string_view graph_def, const Facts& facts, const DevicePasses& passes)
    : graph(graph_def, facts) {
  const auto run = [&](Pass pass, std::span<const Rewrite> rewrites) {
    for (const Rewrite& rewrite : rewrites) pass.run(rewrite);
    for (const Outcome& outcome : pass.outcomes()) {
      if (!outcome.why_not.empty()) why_not += outcome.why_not + '\n';
    }
  };
  run({graph, kCpu}, kCpuRewrites);
  run({graph, kDevice, passes.precision}, device_rewrites(passes));
}

}  // namespace sparsel::graph::test
