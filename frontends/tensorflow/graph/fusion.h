// Contracts a part of a graph into one node, or finds out why that would be wrong.
//
// A rewrite proves that the new node computes the same values. This keeps everything else true:
// what ran before any node of the part runs before the new one, what ran after a result or after a
// use of a variable runs after it, and it runs in the same branches and on the same device.
#pragma once

#include "graph/graph.h"

namespace sparsel::graph {

/// Thrown by a rewrite that holds back, before it has changed anything.
class Declined : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

void expect(bool condition, const std::string& why_not);

class Fusion {
 public:
  /// The new node takes its device from `anchor`, and a name under it.
  Fusion(Graph& graph, Port anchor, std::string_view op, std::vector<Port> inputs);

  Attrs& attrs() { return attrs_; }
  void add_input(Port port) { inputs_.push_back(port); }
  void add_input(Constant constant);

  /// `result` keeps its name and its users, and becomes an output of the new node plus `addends`.
  void replace(Port result, int output, DataType type, std::vector<Port> addends = {});
  /// The new node does this one's work, so nothing else may need it. Reads and writes of variables
  /// go only if they are named here; other nodes go once nothing uses them.
  void absorb(Port port) { absorbed_.push_back(port.node); }

  /// Throws Declined.
  void commit();
  /// For a rewrite that has a lesser fusion to fall back on.
  bool commit_if_sound();

 private:
  struct Result {
    Node* node;
    int output;
    DataType type;
    std::vector<Port> addends;
  };

  bool is_result(const Node* node) const;
  bool is_unused(Node* node, int depth = 0);
  bool is_contracted(const Node* node) const;
  void find_part();
  void find_controls();
  void find_relays();
  void check();
  void rewire();

  Graph& graph_;
  Node& anchor_;
  std::string_view op_;
  Attrs attrs_;
  std::vector<Port> inputs_;  // Null stands for the next constant.
  std::vector<Constant> constants_;
  std::vector<Result> results_;
  std::vector<Node*> absorbed_;

  std::map<const Node*, bool> unused_;
  std::vector<Node*> part_;  // The results, and the nodes that go.
  std::set<Node*> members_;
  std::vector<Node*> controls_;
  std::map<Node*, std::vector<Node*>> relays_;  // Those that stay as NoOps, and what they wait for.
};

}  // namespace sparsel::graph
