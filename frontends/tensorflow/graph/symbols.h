// Works out shapes, and the integer tensors that compute them, in terms of symbols.
//
// With a batch of unknown size, a gradient is full of sums and reshapes that do nothing, but only
// because two shapes are equal. TensorFlow's inference loses that equality; this keeps it.
#pragma once

#include "graph/graph.h"

namespace sparsel::graph {

class Symbols {
 public:
  explicit Symbols(Graph& graph) : graph_(graph) {}

  std::optional<Dims> dims(Port port);
  bool has_rank(Port port, size_t rank);

  /// The elements of a small integer tensor, in order.
  std::optional<Integers> values(Port port);
  /// The value of a float32 scalar that is known now.
  std::optional<float> scalar(Port port);
  /// The axes that a Sum or a Mean reduces, leaving out those of size 1, in ascending order.
  std::optional<Integers> reduced_axes(Port reduction);

  /// Takes `port` to have these dims, which the fused operator must check when it runs. False if it
  /// is known not to. Call it before asking about anything that is computed from `port`.
  bool assume(Port port, const Dims& dims);

 private:
  using Memo = std::map<Port, std::optional<Integers>>;

  std::optional<Integers> remember(Memo& memo, Port port,
                                   std::optional<Integers> (Symbols::*compute)(Port));
  std::optional<Dims> best_dims(Port port);
  std::optional<Dims> derive_dims(Port port);
  std::optional<Dims> reduced_dims(Port port);
  std::optional<Dims> gathered_dims(Port port);
  std::optional<Dims> scattered_dims(Port port);
  std::optional<Dims> product_dims(Port port);
  std::optional<Integers> derive_values(Port port);
  std::optional<Integers> sliced_values(Port port);
  std::optional<Integers> joined_values(std::span<const Port> parts);
  std::optional<Integers> stitched_values(Port port);

  Graph& graph_;
  Memo dims_;
  Memo values_;
  int depth_ = 0;
};

/// A symbol's place is given as -1, as TensorFlow spells an unknown size.
Integers without_symbols(Dims dims);

}  // namespace sparsel::graph
