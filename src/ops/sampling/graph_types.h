// Loops over a graph's node or edge types, whose errors say which type is at fault.
#pragma once

#include <algorithm>
#include <type_traits>
#include <vector>

#include "ops/errors.h"
#include "sparsel/sampling.h"

namespace sparsel {

/// Runs visit(position, type) for each. An error then starts like "edge type 2: ".
template <class Type, class Visitor>
void for_each_type(const std::vector<Type>& types, const Visitor& visit) {
  for (size_t at = 0; at < types.size(); ++at) {
    try {
      visit(at, types[at]);
    } catch (Refusal& refusal) {
      refusal.scope = std::is_same_v<Type, NodeType> ? "node type" : "edge type";
      refusal.item = static_cast<int64_t>(at);
      refusal.raise();
    }
  }
}

inline bool is_temporal(const TypedGraph& graph) {
  const auto has_time = [](const auto& type) { return type.time.has_value(); };
  return std::ranges::any_of(graph.node_types, has_time) ||
         std::ranges::any_of(graph.edge_types, has_time);
}

}  // namespace sparsel
