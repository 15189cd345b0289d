// Runs rewrites over a graph for one kind of device, and records what each did.
#pragma once

#include "graph/fusion.h"
#include "graph/match.h"
#include "graph/precision.h"

namespace sparsel::graph {

struct Outcome {
  std::string_view rewrite;
  std::string node;
  /// Empty if the node was rewritten.
  std::string why_not;
};

class Pass;

struct Rewrite {
  std::string_view name;
  void (*run)(Pass&);
};

class Pass {
 public:
  /// `device_type` is kCpu or kDevice. Each leaves the nodes of the other to that one's pass.
  Pass(Graph& graph, std::string_view device_type, Precision precision = {});

  void run(const Rewrite& rewrite);

  /// Calls `attempt` on each node of these operators. It returns true once it has committed a
  /// Fusion, false if the node has nothing to do with the rewrite, and otherwise throws Declined.
  void for_each(Names ops, bool (*attempt)(Pass&, Port));

  Graph& graph() { return graph_; }
  bool is_for_device() const { return device_type_ == kDevice; }
  const Precision& precision() const { return precision_; }

  /// Whether the node runs in this process, on the pass's kind of device.
  bool owns(const Node& node) const;
  /// Declines unless it owns the anchor, and the kernels take its rank and those of the inputs.
  Fusion fusion(Port anchor, std::string_view op, std::vector<Port> inputs);
  void expect_rank_in_reach(Port port);

  /// Records a Fusion that an attempt has committed on its way, and that stands whatever follows.
  void note_rewritten(Port anchor) { outcomes_.push_back({rewrite_, anchor->name, ""}); }
  void note_left_alone(Port anchor, std::string why_not);
  const std::vector<Outcome>& outcomes() const { return outcomes_; }

 private:
  Graph& graph_;
  std::string_view device_type_;
  Precision precision_;
  bool is_placed_;
  std::string_view rewrite_;
  std::vector<Outcome> outcomes_;
};

// Both decline other dtypes.
void expect_float32(Port port, std::string_view attribute = "T");
DataType id_type_of(Port port, std::string_view attribute = "Tindices");

}  // namespace sparsel::graph
