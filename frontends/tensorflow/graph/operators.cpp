// The private operators that the rewrites put into a model's forward and backward parts. No saved
// graph ever holds one.
#include <algorithm>

#include "kernels/ids.h"
#include "kernels/sparse.h"
#include "ops/dense/map.h"
#include "ops/dense/reduce.h"
#include "ops/tables/slices.h"
#include "sparsel/interaction.h"
#include "sparsel/layer_norm.h"
#include "variables.h"

namespace sparsel::tf {
namespace {

Sizes followed_by_row(const Shapes& shapes, Sizes sizes) {
  std::ranges::copy(shapes.integers("row_shape"), std::back_inserter(sizes));
  return sizes;
}

View flat(const View& view) { return {view.data(), view.dtype(), {view.size()}}; }

/// The graph seldom proves that a gradient has the batch of its operand, or that there is a weight
/// for each id. Where there is only one, TensorFlow would broadcast it.
class Broadcast {
 public:
  Broadcast(Call& call, const View& given, const Shape& shape) : view_(given) {
    if (given.shape() == shape) return;
    copy_.emplace(call.context().allocate(given.dtype(), shape));
    dense::map(call.context(), dense::Function::kIdentity, {given}, *copy_);
    view_ = *copy_;
  }

  const View& view() const { return view_; }

 private:
  View view_;
  std::optional<Array> copy_;
};

struct Gather {
  explicit Gather(const Attributes& attributes) : dtype(attributes.type("dtype")) {}

  void operator()(Call& call) const {
    const Variables table(call, {0}, Access::kRead, dtype);
    for (int at = 1; at < call.inputs(); ++at) {
      call.set_output(at - 1, take_rows(call.context(), table.view(0), call.resident_input(at)));
    }
  }

  static void infer(Shapes& shapes) {
    for (int at = 1; at < shapes.inputs(); ++at) {
      if (const auto ids = shapes.input(at)) shapes.set(at - 1, followed_by_row(shapes, *ids));
    }
  }

  DType dtype;
};

const Operator<Gather> kGather({
    .name = "_SparselGather",
    .inputs = {"table: resource", "ids: N * Tidx"},
    .outputs = {"rows: N * dtype"},
    .attrs = {"dtype: type", "Tidx: {int32, int64}", "N: int >= 1", "row_shape: list(int)"},
    .stateful = true,
    .shapes = Gather::infer,
});

constexpr std::array kCombiners{Reduce::kSum, Reduce::kMean, Reduce::kSqrtN};

template <bool IsVariable>
struct Lookup {
  explicit Lookup(const Attributes& attributes)
      : reduce(kCombiners[attributes.choice<size_t>("combiner", {"sum", "mean", "sqrtn"})]) {}

  void operator()(Call& call) const {
    Segments entries = entries_of(call);
    std::optional<Broadcast> ids;
    std::optional<Broadcast> weights;
    if (call.inputs() > 3) {
      const View given = flat(call.input(3));
      const Shape terms = dense::broadcast_shape(std::array{*entries.col, given});
      entries.col = ids.emplace(call, *entries.col, terms).view();
      entries.value = weights.emplace(call, given, terms).view();
    }
    entries.count = count_segments(call, entries.index);
    std::optional<Variables> variable;
    if (IsVariable) variable.emplace(call, std::vector{0}, Access::kRead, DType::kFloat32);
    const View table = IsVariable ? variable->view(0) : call.input(0);
    call.set_output(0, segment_reduce(call.context(), entries, table, reduce));
  }

  static Operator<Lookup> define(const char* name) noexcept {
    return Operator<Lookup>({
        .name = name,
        .inputs = {IsVariable ? "table: resource" : "table: float", "ids: Tidx",
                   "segment_ids: Tsegmentids", "weights: W * float"},
        .outputs = {"output: float"},
        .attrs = {"combiner: {'sum', 'mean', 'sqrtn'}", "Tidx: {int32, int64}",
                  "Tsegmentids: {int32, int64}", "W: int >= 0", "row_shape: list(int)"},
        .stateful = IsVariable,
        .shapes = [](Shapes& shapes) { shapes.set(0, followed_by_row(shapes, {kUnknown})); },
    });
  }

  Reduce reduce;
};

const auto kLookup = Lookup<false>::define("_SparselLookup");
const auto kVariableLookup = Lookup<true>::define("_SparselVariableLookup");

struct LookupGrad {
  void operator()(Call& call) const {
    const Segments given = entries_of(call);
    const View factors = flat(call.input(3));
    const Shape terms = dense::broadcast_shape(std::array{given.index, factors});
    const Broadcast ids(call, *given.col, terms);
    const Broadcast segments(call, given.index, terms);
    const Broadcast weights(call, factors, terms);
    const Segments entries{segments.view(), ids.view(), weights.view(), {}, Grouping::kIds};
    call.set_output(
        0, segment_grad(call.context(), entries, call.input(0), Reduce::kSum, call.integer(4)));
  }

  static void infer(Shapes& shapes) { shapes.set(0, {kUnknown, shapes.input(0, 2)[1]}); }
};

const Operator<LookupGrad> kLookupGrad({
    .name = "_SparselLookupGrad",
    .inputs = {"grad: float", "ids: Tidx", "segment_ids: Tsegmentids", "weights: float",
               "rows: Tnumsegments"},
    .outputs = {"output: float"},
    .attrs = {"Tidx: {int32, int64}", "Tsegmentids: {int32, int64}",
              "Tnumsegments: {int32, int64}"},
    .shapes = LookupGrad::infer,
});

/// That of input 1, but for a batch of 1, which may grow.
void infer_gradient(Shapes& shapes) {
  if (auto sizes = shapes.input(1)) {
    if (!sizes->empty() && sizes->front() == 1) sizes->front() = kUnknown;
    shapes.set(0, *sizes);
  }
}

struct LayerNormGrad {
  explicit LayerNormGrad(const Attributes& attributes) : epsilon(attributes.number("epsilon")) {}

  void operator()(Call& call) const {
    const View dy = call.input(0);
    const Shape shape = dense::broadcast_shape(std::array{dy, call.input(1)});
    LayerNormGrads grads =
        layer_norm_grad(call.context(), Broadcast(call, dy, shape).view(),
                        Broadcast(call, call.input(1), shape).view(), call.input(2), epsilon);
    call.set_output(0, std::move(grads.x));
    call.set_output(1, std::move(grads.gamma));
    if (dy.shape() == shape) return call.set_output(2, std::move(grads.beta));
    const dense::Axes rows((uint64_t{1} << (shape.rank() - 1)) - 1);
    dense::reduce(call.context(), dense::Reduction::kSum, dy, rows,
                  call.output(2, {dy.shape()[-1]}));
  }

  float epsilon;
};

const Operator<LayerNormGrad> kLayerNormGrad({
    .name = "_SparselLayerNormGrad",
    .inputs = {"dy: float", "x: float", "gamma: float"},
    .outputs = {"dx: float", "dgamma: float", "dbeta: float"},
    .attrs = {"epsilon: float"},
    .shapes =
        [](Shapes& shapes) {
          infer_gradient(shapes);
          shapes.set_like(1, 2);
          if (const auto dy = shapes.input(0); dy && !dy->empty()) shapes.set(2, {dy->back()});
        },
});

struct InteractionGrad {
  void operator()(Call& call) const {
    const View dy = call.input(0);
    const View x = call.input(1);
    require(dy.shape().rank() > 0 && x.shape().rank() > 0, "the operands must not be scalars");
    const int64_t batch = x.shape()[0] == 1 ? dy.shape()[0] : x.shape()[0];
    const auto for_batch = [&](const View& given) {
      std::vector<int64_t> sizes(given.shape().sizes().begin(), given.shape().sizes().end());
      sizes[0] = batch;
      return Broadcast(call, given, Shape(sizes));
    };
    const auto pairs = call.inputs() > 2 ? std::optional(call.input(2)) : std::nullopt;
    call.set_output(
        0, interaction_grad(call.context(), for_batch(dy).view(), for_batch(x).view(), pairs));
  }
};

const Operator<InteractionGrad> kInteractionGrad({
    .name = "_SparselInteractionGrad",
    .inputs = {"dy: T", "x: T", "pairs: P * int64"},
    .outputs = {"dx: T"},
    .attrs = {kFloatTypes, "P: int >= 0"},
    .shapes = infer_gradient,
});

const device::Kernels kOnDevice([] {
  using device::serve_with_ids;
  const device::Ids ids{"ids", "Tidx"};
  const device::Ids segments{"segment_ids", "Tsegmentids"};
  serve_with_ids<Gather>("_SparselGather", {{{"dtype", device::numbers()}}, {"table"}}, {ids});
  serve_with_ids<Lookup<false>>("_SparselLookup", {}, {ids, segments});
  serve_with_ids<Lookup<true>>("_SparselVariableLookup", {.on_host = {"table"}}, {ids, segments});
  serve_with_ids<LookupGrad>("_SparselLookupGrad", {.on_host = {"rows"}}, {ids, segments});
  device::serve<LayerNormGrad>("_SparselLayerNormGrad");
  device::serve<InteractionGrad>("_SparselInteractionGrad", {{{"T", device::floats()}}});
});

}  // namespace
}  // namespace sparsel::tf
