// Recognises expressions in a graph, however TensorFlow's own passes have ordered and padded them.
#pragma once

#include "graph/symbols.h"

namespace sparsel::graph {

class Matcher;

/// Tests a port, and may bind variables of the rewrite to parts of the expression.
using Pattern = std::function<bool(Matcher&, Port)>;

/// coefficient * factors[0] * factors[1] ..., up to broadcasting.
struct Product {
  double coefficient = 1;
  std::multiset<Port> factors;

  /// The coefficients may differ by the rounding of float32.
  bool is(double other_coefficient, const std::multiset<Port>& other_factors) const;
};

class Matcher : public Symbols {
 public:
  using Symbols::Symbols;

  /// The port that has the same value, before any identities and idle sums, reshapes and tiles.
  Port source(Port port);

  /// Binds nothing unless it returns true.
  bool matches(const std::vector<Port>& ports, std::span<const Pattern> patterns);
  bool matches(Port port, const Pattern& pattern) {
    return matches({port}, std::span(&pattern, 1));
  }
  /// Binds a variable that is null. Otherwise tells whether it is this port.
  bool bind(Port& variable, Port port);

  /// Multiplies out everything but the `atoms`.
  Product product(Port port, const std::set<Port>& atoms);
  /// The operands of an AddN, and of those within it that serve nothing else.
  std::vector<Port> addends(Port sum);

 private:
  Port one_step_back(Port port);
  bool only_broadcasts(Port port);

  std::vector<Port*> bound_;
};

Pattern any();
Pattern any(Port& variable);
Pattern named(Port& variable, Pattern pattern);
Pattern either(Pattern first, Pattern second);

/// The first output of such an operator. Those that commute match in both orders.
Pattern op(std::string_view name, std::vector<Pattern> inputs);
/// Another output of the operator that `whole` describes.
Pattern output(int index, Pattern whole);
/// GatherV2 along one axis, without batch dimensions.
Pattern gather(Pattern from, Pattern ids, int64_t axis = 0);

Pattern of_rank(size_t rank, Pattern pattern);
Pattern integers(Integers expected);
/// A float32 scalar that is known now.
Pattern number(float& value);
/// Zeros of any shape.
Pattern zeros();

/// What comes before any reshapes and sums, idle or not: a guess, to be confirmed by source().
Port before_reshaping(Port port);

/// What is computed from `start` within `steps` of these operators, nearest first.
std::vector<Port> downstream(Port start, Names ops, int steps);

}  // namespace sparsel::graph
