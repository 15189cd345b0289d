#include "graph/match.h"

#include <algorithm>
#include <cmath>

namespace sparsel::graph {
namespace {

/// No expression that a rewrite knows is longer. It also ends the walks of a malformed graph.
constexpr int kMaxSteps = 64;

bool is_identity(Port port) { return port.is({"Identity", "Snapshot", "StopGradient"}); }

}  // namespace

bool Product::is(double other_coefficient, const std::multiset<Port>& other_factors) const {
  return factors == other_factors && std::abs(coefficient / other_coefficient - 1) < 3e-7;
}

Port Matcher::one_step_back(Port port) {
  if (is_identity(port)) return port.input(0);
  const auto has_same_dims = [&](Port other) { return dims(port) && dims(port) == dims(other); };
  if (port.is({"Tile", "BroadcastTo"}))
    return has_same_dims(port.input(0)) ? port.input(0) : Port{};
  // Neither adds elements, so if as many are left, each sum had one term.
  Port earlier = port;
  for (int step = 0; step < kMaxSteps && earlier.is({"Reshape", "Sum"}); ++step) {
    earlier = earlier.input(0);
    if (has_same_dims(earlier)) return earlier;
  }
  return {};
}

Port Matcher::source(Port port) {
  for (int step = 0; step < kMaxSteps; ++step) {
    const Port earlier = one_step_back(port);
    if (!earlier) break;
    port = earlier;
  }
  return port;
}

bool Matcher::matches(const std::vector<Port>& ports, std::span<const Pattern> patterns) {
  const size_t before = bound_.size();
  const auto holds = [&](Port port, const Pattern& pattern) {
    return port && pattern(*this, source(port));
  };
  if (std::ranges::equal(ports, patterns, holds)) return true;
  for (; bound_.size() > before; bound_.pop_back()) *bound_.back() = {};
  return false;
}

bool Matcher::bind(Port& variable, Port port) {
  if (variable) return variable == port;
  variable = port;
  bound_.push_back(&variable);
  return true;
}

bool Matcher::only_broadcasts(Port port) {
  if (!port.is({"Tile"})) return port.is({"BroadcastTo"});
  const auto from = dims(port.input(0));
  const auto multiples = values(port.input(1));
  return from && multiples &&
         std::ranges::equal(*from, *multiples,
                            [](int64_t size, int64_t times) { return size == 1 || times == 1; });
}

Product Matcher::product(Port port, const std::set<Port>& atoms) {
  Product product;
  std::vector<Port> pending{port};
  for (int step = 0; !pending.empty(); ++step) {
    const Port next = source(pending.back());
    pending.pop_back();
    const Port operand = next.input(0);
    const bool is_open = step < kMaxSteps && !atoms.contains(next);
    const auto divisor = next.is({"RealDiv"}) ? scalar(source(next.input(1))) : std::nullopt;
    if (const auto value = scalar(next)) {
      product.coefficient *= *value;
    } else if (is_open && next.is({"Mul", "Square"})) {
      pending.insert(pending.end(), {operand, next.is({"Mul"}) ? next.input(1) : operand});
    } else if (is_open && (next.is({"Neg"}) || divisor || only_broadcasts(next))) {
      product.coefficient /= next.is({"Neg"}) ? -1 : divisor.value_or(1);
      pending.push_back(operand);
    } else {
      product.factors.insert(next);
    }
  }
  return product;
}

std::vector<Port> Matcher::addends(Port sum) {
  std::vector<Port> terms = sum->inputs;
  int steps = 0;
  for (size_t at = 0; at < terms.size();) {
    const Port term = terms[at];
    if (term.is({"AddN"}) && term->users.size() == 1 && ++steps < kMaxSteps) {
      terms.insert(terms.erase(terms.begin() + at), term->inputs.begin(), term->inputs.end());
    } else {
      ++at;
    }
  }
  return terms;
}

Pattern any() {
  return [](Matcher&, Port) { return true; };
}

Pattern any(Port& variable) { return named(variable, any()); }

Pattern named(Port& variable, Pattern pattern) {
  return [&variable, pattern = std::move(pattern)](Matcher& matcher, Port port) {
    return pattern(matcher, port) && matcher.bind(variable, port);
  };
}

Pattern either(Pattern first, Pattern second) {
  return [first = std::move(first), second = std::move(second)](Matcher& matcher, Port port) {
    return matcher.matches(port, first) || matcher.matches(port, second);
  };
}

Pattern op(std::string_view name, std::vector<Pattern> inputs) {
  const bool commutes = is_among(name, {"AddV2", "Mul", "Maximum", "Equal", "LogicalOr", "Merge"});
  return [name, commutes, inputs = std::move(inputs)](Matcher& matcher, Port port) {
    if (!port.is({name})) return false;
    const std::vector<Port>& given = port->inputs;
    return matcher.matches(given, inputs) ||
           (commutes && matcher.matches({given.rbegin(), given.rend()}, inputs));
  };
}

Pattern output(int index, Pattern whole) {
  return [index, whole = std::move(whole)](Matcher& matcher, Port port) {
    return port.index == index && whole(matcher, Port{port.node});
  };
}

Pattern gather(Pattern from, Pattern ids, int64_t axis) {
  return [whole = op("GatherV2", {std::move(from), std::move(ids), integers({axis})})](
             Matcher& matcher, Port port) {
    return whole(matcher, port) && port->attrs.integer("batch_dims") == 0;
  };
}

Pattern of_rank(size_t rank, Pattern pattern) {
  return [rank, pattern = std::move(pattern)](Matcher& matcher, Port port) {
    return pattern(matcher, port) && matcher.has_rank(port, rank);
  };
}

Pattern integers(Integers expected) {
  return [expected = std::move(expected)](Matcher& matcher, Port port) {
    return matcher.values(port) == expected;
  };
}

Pattern number(float& value) {
  return [&value](Matcher& matcher, Port port) {
    const auto found = matcher.scalar(port);
    if (found) value = *found;
    return found.has_value();
  };
}

Pattern zeros() {
  return [](Matcher& matcher, Port port) {
    if (port.is({"Fill"})) port = port.input(1);
    if (port.is({"Cast"})) return matcher.scalar(port) == 0.0F;  // Where constants are not folded.
    if (!port.is({"Const"})) return port.is({"ZerosLike"});
    const auto constant = port->attrs.constant("value");
    return constant && constant->type == DataType::kFloat &&
           std::ranges::all_of(constant->floats, [](float value) { return value == 0; });
  };
}

Port before_reshaping(Port port) {
  for (int step = 0; step < kMaxSteps && (is_identity(port) || port.is({"Reshape", "Sum"}));
       ++step) {
    port = port.input(0);
  }
  return port;
}

std::vector<Port> downstream(Port start, Names ops, int steps) {
  std::vector<Port> found;
  std::set<Port> seen;
  std::vector<Port> front{start};
  for (; steps > 0; --steps) {
    const size_t known = found.size();
    for (const Port port : front) {
      for (Node* user : port->users) {
        const Port next{user};
        if ((next.is(ops) || is_identity(next)) && std::ranges::count(user->inputs, port) > 0 &&
            seen.insert(next).second) {
          found.push_back(next);
        }
      }
    }
    front.assign(found.begin() + known, found.end());
  }
  return found;
}

}  // namespace sparsel::graph
