#include "graph/pass.h"

#include <algorithm>

namespace sparsel::graph {
namespace {

/// A program may name the device of any of its nodes, but only TensorFlow's placer does so for all
/// of a graph's arguments and results.
bool is_placed(Graph& graph) {
  return std::ranges::none_of(graph.nodes_of({"Placeholder", "_Arg", "_Retval"}),
                              [](const Node* node) { return node->device.empty(); });
}

}  // namespace

Pass::Pass(Graph& graph, std::string_view device_type, Precision precision)
    : graph_(graph),
      device_type_(device_type),
      precision_(std::move(precision)),
      is_placed_(is_placed(graph)) {}

void Pass::run(const Rewrite& rewrite) {
  rewrite_ = rewrite.name;
  rewrite.run(*this);
}

void Pass::for_each(Names ops, bool (*attempt)(Pass&, Port)) {
  for (Node* node : graph_.nodes_of(ops)) {
    if (node->is_removed || !is_among(node->op, ops)) continue;  // An earlier attempt took it.
    if (node->is_pinned || is_on(*node, kDevice) != is_for_device()) continue;
    try {
      if (attempt(*this, Port{node})) note_rewritten(Port{node});
    } catch (const Declined& declined) {
      note_left_alone(Port{node}, declined.what());
    }
  }
}

// Another job may lack our operators. So may the reader of a graph that has not been placed:
// freezing and TensorFlow Lite's converter optimize such graphs, and then save them.
bool Pass::owns(const Node& node) const { return is_placed_ && is_on(node, device_type_); }

void Pass::note_left_alone(Port anchor, std::string why_not) {
  outcomes_.push_back({rewrite_, anchor->name, std::move(why_not)});
}

Fusion Pass::fusion(Port anchor, std::string_view op, std::vector<Port> inputs) {
  expect(owns(*anchor.node), std::string("it is not placed on a local ").append(device_type_));
  expect_rank_in_reach(anchor);
  for (const Port input : inputs) {
    if (input) expect_rank_in_reach(input);
  }
  return {graph_, anchor, op, std::move(inputs)};
}

void Pass::expect_rank_in_reach(Port port) {
  constexpr size_t kMaxRank = 16;  // That of the core's arrays.
  const std::optional<Dims>& dims = graph_.shape(port);
  expect(!dims || dims->size() <= kMaxRank, "it has more than 16 dimensions");
}

void expect_float32(Port port, std::string_view attribute) {
  expect(port->attrs.type(attribute) == DataType::kFloat, "its dtype is not float32");
}

DataType id_type_of(Port port, std::string_view attribute) {
  const DataType type = port->attrs.type(attribute);
  expect(type == DataType::kInt32 || type == DataType::kInt64, "its ids are not int32 or int64");
  return type;
}

}  // namespace sparsel::graph
