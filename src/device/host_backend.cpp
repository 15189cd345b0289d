#include "device/host_backend.h"

#include <cfenv>

#include "ops/backend.h"

namespace sparsel::device {
namespace {

HostLane& lane_of(const Context& context) { return *static_cast<HostLane*>(context.stream()); }

// Each is about a few microseconds of work.
constexpr int64_t kFewElements = 1 << 14;
constexpr double kFewProducts = 1 << 18;

bool is_small(const dense::MapPlan& plan) { return plan.nest.elements <= kFewElements; }
bool is_small(const dense::CopyPlan& plan) { return plan.nest.elements <= kFewElements; }
bool is_small(const dense::ReducePlan& plan) {
  return plan.outer * plan.length * plan.inner <= kFewElements;
}
bool is_small(const dense::ProductPlan& plan) {
  return static_cast<double>(plan.count) * plan.m * plan.n * plan.k <= kFewProducts;
}

template <auto Operator, class Plan>
void queued(Context& context, const Plan& plan) {
  const HostLane& lane = lane_of(context);
  if (is_small(plan)) {
    if (const auto turn = lane.queue->turn_if_idle())
      return cpu_backend().find<Operator>()(*lane.workers, plan);
  }
  // The caller's framework may have told its threads to flush subnormal numbers.
  femode_t mode;
  fegetmode(&mode);
  lane.queue->push([workers = lane.workers, mode, plan] {
    fesetmode(&mode);
    cpu_backend().find<Operator>()(*workers, plan);
  });
}

/// The caller's memory and threads with the plain CPU back end, as one operator may call another.
class Unqueued : public Context {
 public:
  explicit Unqueued(Context& caller) : caller_(&caller) {}

  Array allocate(DType dtype, const Shape& shape) override {
    return caller_->allocate(dtype, shape);
  }
  int threads() const override { return caller_->threads(); }
  void parallel_for(int workers, FunctionRef<void(int)> work) override {
    caller_->parallel_for(workers, work);
  }

 private:
  Context* caller_;
};

template <auto Operator, class Result, class... Arguments>
Result in_turn(Context& context, Arguments... arguments) {
  const std::unique_lock turn = lane_of(context).queue->take_turn();
  Unqueued unqueued(context);
  return cpu_backend().find<Operator>()(unqueued, arguments...);
}

template <auto... Operators>
void add_queued(Backend& backend) {
  (backend.add<Operators>(queued<Operators>), ...);
}

template <auto... Operators>
void add_in_turn(Backend& backend) {
  (backend.add<Operators>(in_turn<Operators>), ...);
}

}  // namespace

const Backend& host_backend() {
  static const Backend kBackend = [] {
    Backend backend(Backend::Memory::kDevice);
    add_queued<dense::run_map, dense::run_reduce, dense::run_copy, dense::run_product>(backend);
    add_in_turn<dense::gather, dense::scatter, layer_norm, layer_norm_grad, interaction,
                interaction_grad, segment_reduce, segment_grad, segment_grad_rows, unique, lookup,
                lookup_weights_grad, update_tables, apply_slices>(backend);
    return backend;
  }();
  return kBackend;
}

}  // namespace sparsel::device
