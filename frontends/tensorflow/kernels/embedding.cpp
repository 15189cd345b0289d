// The operators behind FusedEmbeddingBags. All begin with the same inputs, which describe the
// tables and the batch as sparsel/embedding.h does.
#include "sparsel/embedding.h"

#include <algorithm>
#include <numeric>

#include "kernels/ids.h"
#include "ops/checks.h"
#include "ops/dense/map.h"
#include "ops/errors.h"
#include "variables.h"

namespace sparsel::tf {
namespace {

enum Input : uint8_t {
  kTables,
  kStarts,
  kColumns,
  kFirstRows,
  kIds,
  kOffsets,
  kWeights,
  kGrad,
  kRate,
  kStep,
  kState
};

constexpr const char* kCombiner = "combiner: {'sum', 'mean'}";

int64_t sum_of(const std::vector<int64_t>& widths) {
  const auto is_width = [](int64_t width) { return width >= 0 && width <= INT32_MAX; };
  require(std::all_of(widths.begin(), widths.end(), is_width), "widths must be from 0 to 2^31 - 1");
  return std::accumulate(widths.begin(), widths.end(), int64_t{0});
}

/// For each id, one over the number of ids in its bag that do not pad. Nothing if none pads, or if
/// the offsets are bad, which the core reports.
std::optional<Array> shares_of_mean(Call& call, const Bags& batch) {
  constexpr int64_t kPadding = -1;
  const std::vector<int64_t> ids = call.download_integers(batch.ids);
  if (std::ranges::find(ids, kPadding) == ids.end()) return std::nullopt;
  const std::vector<int64_t> offsets = call.download_integers(batch.offsets);
  if (offsets.empty() || offsets.front() < 0 || offsets.back() > std::ssize(ids) ||
      !std::ranges::is_sorted(offsets)) {
    return std::nullopt;
  }
  std::vector<float> shares(ids.size());
  for (size_t bag = 0; bag + 1 < offsets.size(); ++bag) {
    const int64_t length = offsets[bag + 1] - offsets[bag];
    const int64_t count =
        length - std::ranges::count(std::span(ids).subspan(offsets[bag], length), kPadding);
    std::fill_n(shares.begin() + offsets[bag], length,
                1 / static_cast<float>(std::max<int64_t>(count, 1)));
  }
  return call.upload({shares.data(), DType::kFloat32, batch.ids.shape()});
}

/// A call's batch. The core counts id -1 in a mean, so a mean with padding becomes a weighted sum.
class PaddedBatch {
 public:
  /// An empty vector stands for no weights.
  PaddedBatch(Call& call, Pooling pooling)
      : batch_{call.resident_input(kIds), call.input(kOffsets), pooling} {
    if (const View weights = call.input(kWeights); weights.size() > 0) batch_.weights = weights;
    if (pooling == Pooling::kMean) shares_ = shares_of_mean(call, batch_);
    if (!shares_) return;
    batch_.pooling = Pooling::kSum;
    if (!batch_.weights) {
      batch_.weights = *shares_;
      return;
    }
    check_shape("weights", *batch_.weights, batch_.ids.shape());
    weights_.emplace(call.context().allocate(DType::kFloat32, batch_.ids.shape()));
    dense::map(call.context(), dense::Function::kMultiply, {*batch_.weights, *shares_}, *weights_);
    batch_.weights = *weights_;
  }

  const Bags& get() const { return batch_; }

  /// Turns the gradient of get().weights into that of the weights that were given.
  void chain(Call& call, Array& grad) const {
    if (shares_) dense::map(call.context(), dense::Function::kMultiply, {grad, *shares_}, grad);
  }

 private:
  Bags batch_;
  std::optional<Array> shares_;
  std::optional<Array> weights_;
};

class Pooled {
 public:
  explicit Pooled(const Attributes& attributes)
      : pooling_(attributes.text("combiner") == "mean" ? Pooling::kMean : Pooling::kSum) {}

  static Tables tables(const Call& call, const View& weights) {
    return {weights, call.input(kStarts), call.input(kColumns), call.input(kFirstRows)};
  }

  PaddedBatch batch(Call& call) const { return {call, pooling_}; }

 private:
  Pooling pooling_;
};

struct Lookup : Pooled {
  explicit Lookup(const Attributes& attributes)
      : Pooled(attributes), width(sum_of(attributes.integers("widths"))) {}

  void operator()(Call& call) const {
    const Variables locked(call, {kTables}, Access::kRead, DType::kFloat32);
    call.set_output(0,
                    lookup(call.context(), tables(call, locked.view(0)), batch(call).get(), width));
  }

  int64_t width;
};

const Operator<Lookup> kLookup({
    .name = "SparselEmbeddingBags",
    .inputs = {"tables: resource", "starts: int64", "columns: int64", "first_rows: int64",
               "ids: Tidx", "offsets: int64", "weights: float"},
    .outputs = {"pooled: float"},
    .attrs = {kIndexTypes, kCombiner, "widths: list(int) >= 1"},
    .stateful = true,
    .shapes =
        [](Shapes& shapes) {
          const std::vector<int64_t> widths = shapes.integers("widths");
          const int64_t offsets = shapes.input(kOffsets, 1)[0];
          const bool is_known = offsets > 0 && !widths.empty();
          shapes.set(0, {is_known ? (offsets - 1) / std::ssize(widths) : kUnknown, sum_of(widths)});
        },
});

struct WeightsGrad : Pooled {
  using Pooled::Pooled;

  void operator()(Call& call) const {
    const Variables locked(call, {kTables}, Access::kRead, DType::kFloat32);
    const PaddedBatch bags = batch(call);
    Array grad = lookup_weights_grad(call.context(), tables(call, locked.view(0)), bags.get(),
                                     call.input(kGrad));
    bags.chain(call, grad);
    call.set_output(0, std::move(grad));
  }
};

const Operator<WeightsGrad> kWeightsGrad({
    .name = "SparselEmbeddingBagsWeightsGrad",
    .inputs = {"tables: resource", "starts: int64", "columns: int64", "first_rows: int64",
               "ids: Tidx", "offsets: int64", "weights: float", "grad: float"},
    .outputs = {"weights_grad: float"},
    .attrs = {kIndexTypes, kCombiner},
    .stateful = true,
    .shapes = [](Shapes& shapes) { shapes.set_like(0, kIds); },
});

Method method_named(const std::string& name) {
  if (name == "adagrad") return Method::kAdagrad;
  if (name == "rowwise_adagrad") return Method::kRowwiseAdagrad;
  return name == "adam" ? Method::kAdam : Method::kSgd;
}

struct Update : Pooled {
  explicit Update(const Attributes& attributes)
      : Pooled(attributes),
        settings{.method = method_named(attributes.text("optimizer")),
                 .eps = attributes.number("epsilon"),
                 .weight_decay = attributes.number("weight_decay"),
                 .decoupled = true,
                 .beta1 = attributes.number("beta_1"),
                 .beta2 = attributes.number("beta_2")} {}

  void operator()(Call& call) const {
    const int states = call.inputs() - kState;
    require(states <= 2, "no optimizer has ", states, " states");
    std::vector<int> variables{kTables};
    for (int state = 0; state < states; ++state) variables.push_back(kState + state);
    const Variables locked(call, variables, Access::kWrite, DType::kFloat32);
    require(locked.distinct(), "the tables and their states must be different variables");

    const Tables described = tables(call, locked.view(0));
    const View starts =
        settings.method == Method::kRowwiseAdagrad ? row_starts(described) : described.starts;
    Optimizer optimizer = settings;
    optimizer.learning_rate = call.number(kRate);
    optimizer.step = call.integer(kStep);
    if (states > 0) optimizer.first = {locked.mutable_view(1), starts};
    if (states > 1) optimizer.second = {locked.mutable_view(2), starts};
    update_tables(call.context(), locked.mutable_view(0), described, batch(call).get(),
                  call.input(kGrad), optimizer);
  }

  /// Where each feature's table starts in a state that has one number for a row.
  static View row_starts(const Tables& tables) {
    const View& first_rows = *tables.first_rows;
    return {first_rows.data(), first_rows.dtype(), {std::max<int64_t>(first_rows.size() - 1, 0)}};
  }

  Optimizer settings;
};

const Operator<Update> kUpdate({
    .name = "SparselEmbeddingBagsUpdate",
    .inputs = {"tables: resource", "starts: int64", "columns: int64", "first_rows: int64",
               "ids: Tidx", "offsets: int64", "weights: float", "grad: float",
               "learning_rate: float", "step: int64", "states: N * resource"},
    .attrs = {kIndexTypes, kCombiner, "N: int >= 0",
              "optimizer: {'sgd', 'adagrad', 'rowwise_adagrad', 'adam'}", "epsilon: float",
              "weight_decay: float", "beta_1: float", "beta_2: float"},
    .stateful = true,
});

const device::Kernels kOnDevice([] {
  const device::Ids ids{"ids", "Tidx"};
  device::serve_with_ids<Lookup>("SparselEmbeddingBags", {.on_host = {"tables"}}, {ids});
  device::serve_with_ids<WeightsGrad>("SparselEmbeddingBagsWeightsGrad", {.on_host = {"tables"}},
                                      {ids});
  device::serve_with_ids<Update>("SparselEmbeddingBagsUpdate",
                                 {.on_host = {"tables", "learning_rate", "step", "states"}}, {ids});
});

}  // namespace
}  // namespace sparsel::tf
