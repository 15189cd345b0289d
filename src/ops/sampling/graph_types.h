// Loops over a graph's node or edge types, whose errors say which type is at fault.
#pragma once

#include <algorithm>
#include <string>
#include <type_traits>
#include <vector>

#include "ops/errors.h"
#include "sparsel/sampling.h"

namespace sparsel {

/// Runs visit(position, type) for each. An error then starts like "edge type 2: ".
template <class Type, class Visitor>
void for_each_type(const std::vector<Type>& types, const Visitor& visit) {
  const std::string kind = std::is_same_v<Type, NodeType> ? "node type " : "edge type ";
  for (size_t at = 0; at < types.size(); ++at) {
    run_operator(kind + std::to_string(at), [&] { visit(at, types[at]); });
  }
}

inline bool is_temporal(const TypedGraph& graph) {
  return std::any_of(graph.node_types.begin(), graph.node_types.end(),
                     [](const NodeType& type) { return type.time.has_value(); });
}

}  // namespace sparsel
