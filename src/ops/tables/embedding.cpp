#include "sparsel/embedding.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"
#include "ops/shapes.h"

namespace sparsel {
namespace {

constexpr std::array kUInt8{DType::kUInt8};
constexpr std::array kRowDTypes{DType::kFloat32, DType::kFloat16, DType::kBFloat16};
constexpr int64_t kMaxRowAlignment = 1 << 20;

void check_indices(std::string_view name, const View& view, int64_t size) {
  check_dtype(name, view, kIndexDTypes);
  check_shape(name, view, {size});
}

void check_packing(const Packing& packing, int64_t features) {
  check_dtype("formats", packing.formats, kUInt8);
  check_shape("formats", packing.formats, {features});
  require(packing.row_alignment >= 1 && packing.row_alignment <= kMaxRowAlignment,
          Argument{"row_alignment"}, " must be from 1 to ", kMaxRowAlignment, ", but is ",
          packing.row_alignment);
  const auto [bits, bias] = packing.float8;
  require(bits >= 1 && bits <= 7 && bias >= 0 && bias < 127,
          "float8 needs 1 to 7 exponent bits and a bias from 0 to 126, but has ", bits, " and ",
          bias);
}

void check_variable_batch(const VariableSizes& batch, int64_t features) {
  check_indices("first_bags", batch.first_bags, features + 1);
  check_dtype("rank_bags", batch.rank_bags, kIndexDTypes);
  const Shape& shape = batch.rank_bags.shape();
  require(shape.rank() == 2 && shape[0] == features && shape[1] > 0, Argument{"rank_bags"},
          " must have shape [", features, ", ranks + 1], but has ", shape);
  check_indices("out_starts", batch.out_starts, (shape[1] - 1) * features + 1);
}

void check_lookup(const Tables& tables, const Bags& bags) {
  check_vector("weights", tables.weights, tables.packing ? DTypes(kUInt8) : DTypes(kRowDTypes));
  check_pointer_vector("starts", tables.starts, kIndexDTypes);
  const int64_t features = tables.starts.size();
  check_indices("columns", tables.columns, features + 1);
  if (tables.first_rows) check_indices("first_rows", *tables.first_rows, features + 1);
  if (tables.packing) check_packing(*tables.packing, features);

  check_vector("ids", bags.ids, kIndexDTypes);
  check_pointer_vector("offsets", bags.offsets, kIndexDTypes);
  require(bags.pooling <= Pooling::kNone, Argument{"pooling"},
          " must be sum (0), mean (1) or none (2)");
  if (bags.weights) {
    check_dtype("the sample weights", *bags.weights, kOnlyFloat32);
    check_shape("the sample weights", *bags.weights, bags.ids.shape());
  }
  if (bags.variable) {
    require(bags.pooling != Pooling::kNone, "a variable batch must be pooled");
    check_variable_batch(*bags.variable, features);
  } else {
    check_shares("offsets", bags.offsets.size() - 1, "the tables", features);
  }
}

void check_backward(const Tables& tables, const Bags& bags, const View& grad) {
  check_lookup(tables, bags);
  check_dtype("grad", grad, kOnlyFloat32);
  require(grad.shape().rank() > 0, Argument{"grad"}, " must not be a scalar");
  check_shape("grad", grad, lookup_shape(tables, bags, grad.shape()[-1]));
}

void check_state(std::string_view name, const std::optional<OptimizerState>& state, bool is_wanted,
                 const Tables& tables) {
  require(state.has_value() == is_wanted, "this method ", is_wanted ? "needs " : "has no ", name);
  if (!state) return;
  check_vector(name, state->values, kOnlyFloat32);
  check_indices(std::string("the starts of ").append(name), state->starts, tables.starts.size());
}

/// Checks one of a Schedule's elements, and reads it if it is in the host's memory.
template <class T, class Given, class Setting>
void resolve(const Context& context, std::string_view name, std::optional<Given>& given,
             Setting& setting) {
  if (!given) return;
  check_dtype(name, *given, std::array{dtype_of<T>()});
  require(given->size() == 1, Argument{name}, " must have one element, but has shape ",
          given->shape());
  if (!context.backend().has_host_memory()) return;
  setting = *given->template data<T>();
  given.reset();
}

Optimizer resolved(const Context& context, Optimizer optimizer) {
  Schedule& schedule = optimizer.schedule;
  resolve<float>(context, "learning_rate", schedule.learning_rate, optimizer.learning_rate);
  resolve<int64_t>(context, "step", schedule.step, optimizer.step);
  resolve<int64_t>(context, "rounding_seed", schedule.rounding_seed, optimizer.rounding_seed);
  const bool counts_here = schedule.steps_taken && context.backend().has_host_memory();
  resolve<int64_t>(context, "step", schedule.steps_taken, optimizer.step);
  if (counts_here) optimizer.step = static_cast<int64_t>(static_cast<uint64_t>(optimizer.step) + 1);
  return optimizer;
}

void check_optimizer(const Optimizer& optimizer, const Tables& tables) {
  require(optimizer.method <= Method::kAdam, Argument{"method"}, " is none of the optimizers");
  const bool is_adam = optimizer.method == Method::kAdam;
  check_state("first state", optimizer.first, optimizer.method != Method::kSgd, tables);
  check_state("second state", optimizer.second, is_adam, tables);
  check_state("row steps", optimizer.row_steps, is_adam && optimizer.row_steps, tables);
  require(optimizer.step >= 1, "step counts from 1, but is ", optimizer.step);
  const bool is_rowwise = optimizer.method == Method::kRowwiseAdagrad;
  require(optimizer.max_norm <= 0 || is_rowwise, "only row-wise Adagrad has max_norm");
  require(optimizer.weight_decay == 0 || is_rowwise || is_adam,
          "only row-wise Adagrad and Adam have weight decay");
  const auto is_fraction = [](double beta) { return beta >= 0 && beta < 1; };
  require(!is_adam || (is_fraction(optimizer.beta1) && is_fraction(optimizer.beta2)),
          "beta1 and beta2 must lie in [0, 1)");
}

}  // namespace

Array lookup(Context& context, const Tables& tables, const Bags& bags, int64_t size, DType dtype) {
  return run_operator<lookup>(context, [&](auto kernel) {
    check_lookup(tables, bags);
    check_size("size", size);
    check_dtype("the result", View(nullptr, dtype, {0}), kRowDTypes);
    return kernel(context, tables, bags, size, dtype);
  });
}

Array lookup_weights_grad(Context& context, const Tables& tables, const Bags& bags,
                          const View& grad) {
  return run_operator<lookup_weights_grad>(context, [&](auto kernel) {
    check_backward(tables, bags, grad);
    return kernel(context, tables, bags, grad);
  });
}

Array lookup_tables_grad(Context& context, const Tables& tables, const Bags& bags,
                         const View& grad) {
  return run_operator<lookup_tables_grad>(context, [&](auto kernel) {
    require(!tables.packing, "packed tables have no gradient");
    check_backward(tables, bags, grad);
    return kernel(context, tables, bags, grad);
  });
}

void update_tables(Context& context, const MutableView& weights, const Tables& tables,
                   const Bags& bags, const View& grad, const Optimizer& optimizer) {
  run_operator<update_tables>(context, [&](auto kernel) {
    require(!tables.packing, "packed tables cannot be trained");
    require(weights.data() == tables.weights.data(), Argument{"weights"},
            " must be those of the tables");
    check_backward(tables, bags, grad);
    const Optimizer settings = resolved(context, optimizer);
    check_optimizer(settings, tables);
    kernel(context, weights, tables, bags, grad, settings);
    if (optimizer.schedule.steps_taken && !settings.schedule.steps_taken) {
      *optimizer.schedule.steps_taken->mutable_data<int64_t>() = settings.step;
    }
  });
}

Array quantize_rows(Context& context, const View& rows, int64_t bits, bool header_last) {
  return run_operator<quantize_rows>(context, [&](auto kernel) {
    check_dtype("rows", rows, kRowDTypes);
    require(rows.shape().rank() == 2, Argument{"rows"}, " must be 2-D, but has shape ",
            rows.shape());
    require(bits == 8 || bits == 4 || bits == 2, Argument{"bits"}, " must be 8, 4 or 2, but is ",
            bits);
    return kernel(context, rows, bits, header_last);
  });
}

}  // namespace sparsel
