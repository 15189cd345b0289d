#include "graph/symbols.h"

#include <algorithm>

namespace sparsel::graph {
namespace {

using Maybe = std::optional<Integers>;

constexpr int kMaxDepth = 100;
constexpr size_t kMaxJoined = 64;

/// Counts from the end if negative. Nothing if out of range.
std::optional<size_t> place_among(int64_t at, size_t count) {
  const auto size = static_cast<int64_t>(count);
  if (at < -size || at >= size) return std::nullopt;
  return at < 0 ? at + size : at;
}

std::optional<int64_t> multiply(int64_t a, int64_t b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  int64_t product = 0;
  if (a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product)) return std::nullopt;
  return product;
}

std::optional<int64_t> product_of(const Integers& factors) {
  std::optional<int64_t> product = 1;
  for (const int64_t factor : factors) product = product ? multiply(*product, factor) : product;
  return product;
}

void pad_to_same_rank(Dims& a, Dims& b) {
  Dims& shorter = a.size() < b.size() ? a : b;
  shorter.insert(shorter.begin(), std::max(a.size(), b.size()) - shorter.size(), 1);
}

Maybe broadcast(Maybe a, Maybe b) {
  if (!a || !b) return std::nullopt;
  pad_to_same_rank(*a, *b);
  for (size_t axis = 0; axis < a->size(); ++axis) {
    int64_t& size = (*a)[axis];
    if (size == 1) size = (*b)[axis];
    if (size != (*b)[axis] && (*b)[axis] != 1) return std::nullopt;
  }
  return a;
}

/// Where `own` was broadcast. If a symbol turns out to be 1, TensorFlow lists its axis too, which
/// changes no sum.
Maybe broadcast_axes(Maybe own, Maybe other) {
  if (!broadcast(own, other)) return std::nullopt;
  if (*own == *other) return Integers{};
  pad_to_same_rank(*own, *other);
  Integers axes;
  for (int64_t axis = 0; axis < std::ssize(*own); ++axis) {
    if ((*own)[axis] == 1) axes.push_back(axis);
  }
  return axes;
}

/// Fills in a -1, where the symbols cancel.
Maybe reshaped(const Maybe& from, Maybe to) {
  if (!to) return to;
  const auto open = std::ranges::find(*to, -1);
  if (open == to->end()) return to;
  if (!from) return from;
  *open = 1;
  Integers symbols;
  std::ranges::copy_if(*from, std::back_inserter(symbols), is_symbol);
  for (const int64_t size : *to) {
    if (!is_symbol(size)) continue;
    const auto same = std::ranges::find(symbols, size);
    if (same == symbols.end()) return std::nullopt;
    symbols.erase(same);
  }
  const auto known_product = [](Dims dims) {
    std::erase_if(dims, is_symbol);
    return product_of(dims).value_or(0);
  };
  const int64_t all = known_product(*from);
  const int64_t others = known_product(*to);
  if (all <= 0 || others <= 0 || all % others != 0) return std::nullopt;
  symbols.push_back(all / others);
  const auto rest = product_of(symbols);
  if (!rest) return std::nullopt;
  *open = *rest;
  return to;
}

Maybe tiled(Maybe dims, const Maybe& multiples) {
  if (!dims || !multiples || dims->size() != multiples->size()) return std::nullopt;
  for (size_t axis = 0; axis < dims->size(); ++axis) {
    const auto size = multiply((*dims)[axis], (*multiples)[axis]);
    if (!size) return std::nullopt;
    (*dims)[axis] = *size;
  }
  return dims;
}

Maybe picked(const Maybe& from, const Maybe& places) {
  if (!from || !places) return std::nullopt;
  Integers out;
  for (const int64_t at : *places) {
    if (at < 0 || at >= std::ssize(*from)) return std::nullopt;
    out.push_back((*from)[at]);
  }
  return out;
}

Maybe alone(std::optional<int64_t> value) { return value ? Maybe(Integers{*value}) : std::nullopt; }

bool joins_rows(Symbols& symbols, Port port) {
  return port.is({"ConcatV2"}) && port.input(0) &&
         symbols.values(port->inputs.back()) == Integers{0};
}

bool gathers_rows(Symbols& symbols, Port port) {
  return port.is({"GatherV2"}) && port->attrs.integer("batch_dims") == 0 &&
         symbols.values(port.input(2)) == Integers{0};
}

}  // namespace

Integers without_symbols(Dims dims) {
  std::ranges::replace_if(dims, is_symbol, -1);
  return dims;
}

Maybe Symbols::remember(Memo& memo, Port port, Maybe (Symbols::*compute)(Port)) {
  if (!port) return std::nullopt;
  const auto [entry, is_new] = memo.try_emplace(port);
  if (is_new) {
    ++depth_;
    entry->second = (this->*compute)(port);
    --depth_;
  }
  return entry->second;
}

Maybe Symbols::dims(Port port) { return remember(dims_, port, &Symbols::best_dims); }
Maybe Symbols::values(Port port) { return remember(values_, port, &Symbols::derive_values); }

bool Symbols::has_rank(Port port, size_t rank) {
  const Maybe known = dims(port);
  return known && known->size() == rank;
}

bool Symbols::assume(Port port, const Dims& dims) {
  const auto allows = [](int64_t known, int64_t size) { return is_symbol(known) || known == size; };
  const Maybe& inferred = graph_.shape(port);
  if (inferred && !std::ranges::equal(*inferred, dims, allows)) return false;
  dims_[port] = dims;
  return true;
}

std::optional<float> Symbols::scalar(Port port) {
  if (port.is({"Const"})) {
    const auto constant = port->attrs.constant("value");
    if (constant && constant->sizes.empty() && constant->type == DataType::kFloat) {
      return constant->floats[0];
    }
  } else if (port.is({"Cast"}) && port->attrs.type("DstT") == DataType::kFloat) {
    const Maybe count = values(port.input(0));
    if (count && count->size() == 1 && !is_symbol(count->front()) && has_rank(port, 0)) {
      return static_cast<float>(count->front());
    }
  }
  return std::nullopt;
}

Maybe Symbols::reduced_axes(Port reduction) {
  const Maybe from = dims(reduction.input(0));
  const Maybe given = values(reduction.input(1));
  if (!from || !given) return std::nullopt;
  std::set<int64_t> axes;
  for (const int64_t number : *given) {
    const auto axis = place_among(number, from->size());
    if (!axis) return std::nullopt;
    if ((*from)[*axis] != 1) axes.insert(static_cast<int64_t>(*axis));
  }
  return Integers(axes.begin(), axes.end());
}

Maybe Symbols::best_dims(Port port) {
  const Maybe& inferred = graph_.shape(port);
  if (depth_ > kMaxDepth || (inferred && std::ranges::none_of(*inferred, is_symbol)))
    return inferred;
  Maybe derived = derive_dims(port);
  const auto is_size = [](int64_t size) { return size >= 0 || is_symbol(size); };
  if (!derived || !std::ranges::all_of(*derived, is_size)) return inferred;
  if (!inferred) return derived;
  if (inferred->size() != derived->size()) return inferred;
  for (size_t axis = 0; axis < derived->size(); ++axis) {
    if (!is_symbol((*inferred)[axis])) (*derived)[axis] = (*inferred)[axis];
  }
  return derived;
}

Maybe Symbols::derive_dims(Port port) {
  const Port first = port.input(0);
  const bool is_place_in_unique = port.index == 1 && Port{port.node}.is({"Unique"});
  if (Port{port.node}.is({"Switch"})) return dims(first);
  if (is_place_in_unique || port.is({"Identity", "Snapshot", "StopGradient", "Cast", "Neg",
                                     "Square", "Sqrt", "Rsqrt", "ZerosLike"})) {
    return dims(first);
  }
  if (port.is({"AddN", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "GreaterEqual", "SelectV2",
               "Minimum", "RsqrtGrad"})) {
    Maybe all = Dims{};
    for (const Port input : port->inputs) all = broadcast(all, dims(input));
    return all;
  }
  if (port.is({"Reshape"})) return reshaped(dims(first), values(port.input(1)));
  if (port.is({"Tile"})) return tiled(dims(first), values(port.input(1)));
  if (port.is({"BroadcastTo"})) return values(port.input(1));
  if (port.is({"Transpose"})) return picked(dims(first), values(port.input(1)));
  if (port.is({"Sum", "Mean"})) return reduced_dims(port);
  if (joins_rows(*this, port)) {
    Maybe out = dims(first);
    if (out && !out->empty()) out->front() = graph_.new_symbol();
    return out;
  }
  if (port.is({"BatchMatMulV2"})) return product_dims(port);
  if (port.is({"UnsortedSegmentSum"})) return scattered_dims(port);
  return gathered_dims(port);
}

Maybe Symbols::reduced_dims(Port port) {
  constexpr int64_t kDropped = -1;
  Maybe out = dims(port.input(0));
  const Maybe axes = values(port.input(1));
  if (!out || !axes) return std::nullopt;
  for (const int64_t number : *axes) {
    const auto axis = place_among(number, out->size());
    if (!axis) return std::nullopt;
    (*out)[*axis] = port->attrs.flag("keep_dims") ? 1 : kDropped;
  }
  std::erase(*out, kDropped);
  return out;
}

Maybe Symbols::gathered_dims(Port port) {
  const bool is_variable = port.is({"ResourceGather"}) && port->attrs.integer("batch_dims") == 0;
  if (!is_variable && !gathers_rows(*this, port)) return std::nullopt;
  Maybe out = dims(port.input(1));
  const Maybe whole = is_variable ? graph_.shape(port) : dims(port.input(0));
  if (!out || !whole) return std::nullopt;
  const size_t replaced = is_variable ? out->size() : 1;
  if (replaced > whole->size()) return std::nullopt;
  out->insert(out->end(), whole->begin() + replaced, whole->end());
  return out;
}

Maybe Symbols::scattered_dims(Port port) {
  Maybe out = dims(port.input(0));
  const Maybe segments = values(port.input(2));
  if (!out || out->empty() || !has_rank(port.input(1), 1) || !segments || segments->size() != 1) {
    return std::nullopt;
  }
  out->front() = segments->front();
  return out;
}

Maybe Symbols::product_dims(Port port) {
  const Maybe left = dims(port.input(0));
  const Maybe right = dims(port.input(1));
  if (!left || !right || left->size() != 3 || right->size() != 3) return std::nullopt;
  Maybe out = broadcast(Dims{left->front()}, Dims{right->front()});
  if (!out) return out;
  out->push_back((*left)[port->attrs.flag("adj_x") ? 2 : 1]);
  out->push_back((*right)[port->attrs.flag("adj_y") ? 1 : 2]);
  return out;
}

Maybe Symbols::derive_values(Port port) {
  const Port whole{port.node};
  const Port first = port.input(0);
  if (depth_ > kMaxDepth) return std::nullopt;
  if (port.is({"Const"})) {
    auto constant = port->attrs.constant("value");
    if (!constant || constant->type == DataType::kFloat) return std::nullopt;
    if (std::ranges::any_of(constant->integers, is_symbol)) return std::nullopt;
    return std::move(constant->integers);
  }
  if (whole.is({"Switch"})) return values(first);
  if (whole.is({"Shape", "ShapeN"})) return dims(port.input(port.index));
  if (whole.is({"BroadcastGradientArgs"})) {
    return broadcast_axes(values(port.input(port.index)), values(port.input(1 - port.index)));
  }
  if (port.is({"Size"}) || (port.is({"Prod"}) && values(port.input(1)) == Integers{0})) {
    const Maybe factors = port.is({"Size"}) ? dims(first) : values(first);
    if (!factors || (port.is({"Prod"}) && !has_rank(first, 1))) return std::nullopt;
    return Integers{product_of(*factors).value_or(graph_.new_symbol())};
  }
  if (port.is({"Cast"})) {
    const DataType type = port->attrs.type("DstT");
    return type == DataType::kInt32 || type == DataType::kInt64 ? values(first) : std::nullopt;
  }
  if (port.is({"Identity", "Reshape", "ExpandDims"})) return values(first);
  if (port.is({"Pack"}) && port->attrs.integer("axis") == 0) return joined_values(port->inputs);
  if (joins_rows(*this, port)) {
    return joined_values(std::span(port->inputs).first(port->inputs.size() - 1));
  }
  if (port.is({"DynamicStitch"})) return stitched_values(port);
  if (port.is({"StridedSlice"})) return sliced_values(port);
  if (gathers_rows(*this, port) && has_rank(first, 1)) {
    return picked(values(first), values(port.input(1)));
  }
  return std::nullopt;
}

Maybe Symbols::sliced_values(Port port) {
  const Maybe from = values(port.input(0));
  const Maybe begin = values(port.input(1));
  const Maybe end = values(port.input(2));
  const auto is_set = [&](std::string_view mask) { return port->attrs.integer(mask) != 0; };
  const auto is_number = [](const Maybe& bound) {
    return bound && bound->size() == 1 && !is_symbol(bound->front());
  };
  if (!from || !is_number(begin) || !is_number(end) || values(port.input(3)) != Integers{1} ||
      !has_rank(port.input(0), 1) || is_set("ellipsis_mask") || is_set("new_axis_mask")) {
    return std::nullopt;
  }
  if (is_set("shrink_axis_mask")) {
    const auto at = place_among(begin->front(), from->size());
    return at ? alone((*from)[*at]) : std::nullopt;
  }
  const int64_t size = std::ssize(*from);
  const auto clamped = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size);
  };
  const int64_t first = is_set("begin_mask") ? 0 : clamped(begin->front());
  const int64_t last = is_set("end_mask") ? size : clamped(end->front());
  return Integers(from->begin() + first, from->begin() + std::max(first, last));
}

Maybe Symbols::joined_values(std::span<const Port> parts) {
  Integers out;
  for (const Port part : parts) {
    const Maybe elements = values(part);
    if (!elements || out.size() + elements->size() > kMaxJoined) return std::nullopt;
    out.insert(out.end(), elements->begin(), elements->end());
  }
  return out;
}

Maybe Symbols::stitched_values(Port port) {
  const std::span inputs(port->inputs);
  const Maybe places = joined_values(inputs.first(inputs.size() / 2));
  const Maybe elements = joined_values(inputs.subspan(inputs.size() / 2));
  if (!places || !elements || places->size() != elements->size()) return std::nullopt;
  std::map<int64_t, int64_t> latest;
  for (size_t at = 0; at < places->size(); ++at) latest[(*places)[at]] = (*elements)[at];
  Integers out;
  for (const auto& [place, element] : latest) {
    if (place != std::ssize(out)) return std::nullopt;
    out.push_back(element);
  }
  return out;
}

}  // namespace sparsel::graph
