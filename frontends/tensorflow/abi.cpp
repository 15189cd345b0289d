#include "abi.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "status.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/grappler/optimizers/custom_graph_optimizer_registry.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/public/version.h"
#include "tensorflow/core/util/work_sharder.h"

namespace sparsel::tf {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;
using tensorflow::Var;

OpKernelContext* unwrap(TF_OpKernelContext* context) {
  return reinterpret_cast<OpKernelContext*>(context);
}

void check(const absl::Status& status) {
  if (!status.ok()) {
    throw StatusError(static_cast<TF_Code>(status.code()), std::string(status.message()));
  }
}

tensorflow::core::RefCountPtr<Var> find_variable(OpKernelContext* context, int input) {
  const Tensor& handles = context->input(input);
  if (handles.dtype() != tensorflow::DT_RESOURCE || handles.NumElements() == 0) {
    throw std::invalid_argument(absl::StrCat("input ", input, " must be a variable"));
  }
  const tensorflow::ResourceHandle& handle = handles.flat<tensorflow::ResourceHandle>()(0);
  tensorflow::core::RefCountPtr<Var> variable;
  if (const absl::Status found = LookupResource(context, handle, &variable); !found.ok()) {
    throw StatusError(TF_FAILED_PRECONDITION,
                      absl::StrCat("Could not find variable ", handle.name(),
                                   ". It is not initialised, or was deleted: ", found.message()));
  }
  return variable;
}

/// Gives the variable memory of its own, if a tensor that was read from it still shares it.
void unshare(OpKernelContext* context, Tensor& value) {
  if (value.NumElements() == 0 || value.RefCountIsOne()) return;
  Tensor copy;
  check(context->allocate_temp(value.dtype(), value.shape(), &copy));
  absl::Notification done;
  absl::Status status;
  context->device()->CopyTensorInSameDevice(&value, &copy, context->op_device_context(),
                                            [&](const absl::Status& result) {
                                              status = result;
                                              done.Notify();
                                            });
  done.WaitForNotification();
  check(status);
  value = std::move(copy);
}

}  // namespace

std::string_view op_name(TF_OpKernelConstruction* node) {
  return reinterpret_cast<tensorflow::OpKernelConstruction*>(node)->def().op();
}

std::string_view op_name(TF_OpKernelContext* context) {
  return unwrap(context)->op_kernel().type_string_view();
}

int pool_threads(TF_OpKernelContext* context) {
  return std::min(unwrap(context)->device()->tensorflow_cpu_worker_threads()->num_threads,
                  tensorflow::GetPerThreadMaxParallelism());
}

void schedule(TF_OpKernelContext* context, std::function<void()> task) {
  unwrap(context)->device()->tensorflow_cpu_worker_threads()->workers->Schedule(std::move(task));
}

std::vector<int64_t> integers_attribute(TF_ShapeInferenceContext* context, const char* name) {
  std::vector<int64_t> values;
  check(reinterpret_cast<tensorflow::shape_inference::InferenceContext*>(context)->GetAttr(
      name, &values));
  return values;
}

bool has_cpu_graph_optimizer() {
  return !tensorflow::grappler::PluginGraphOptimizerRegistry::CreateOptimizers({"CPU"}).empty();
}

StockKernel stock_kernel(const char* op, const AttributeValues& attributes) {
  const tensorflow::OpDef* definition = nullptr;
  if (!tensorflow::OpRegistry::Global()->LookUpOpDef(op, &definition).ok()) return {};
  tensorflow::NodeDef node;
  node.set_name(op);
  node.set_op(op);
  for (const auto& input : definition->input_arg()) node.add_input(input.name());
  for (const auto& [name, value] : attributes) {
    if (const auto* type = std::get_if<TF_DataType>(&value)) {
      tensorflow::AddNodeAttr(name, static_cast<tensorflow::DataType>(*type), &node);
    } else {
      tensorflow::AddNodeAttr(name, std::get<bool>(value), &node);
    }
  }
  tensorflow::AddDefaultsToNodeDef(*definition, &node);

  absl::Status status;
  const std::shared_ptr<tensorflow::OpKernel> kernel =
      tensorflow::CreateOpKernel(tensorflow::DeviceType("CPU"), /*device=*/nullptr,
                                 tensorflow::cpu_allocator(), node, TF_GRAPH_DEF_VERSION, &status);
  if (!status.ok() || kernel->AsAsync() != nullptr) return {};
  return [kernel](TF_OpKernelContext* context) { kernel->Compute(unwrap(context)); };
}

// The locks are declared last, so that they are released while the variables are still alive.
struct VariableLocks::Held {
  std::vector<tensorflow::core::RefCountPtr<Var>> variables;
  std::vector<tsl::mutex_lock> exclusive;
  std::vector<tsl::tf_shared_lock> shared;
};

VariableLocks::VariableLocks(TF_OpKernelContext* context, const std::vector<int>& inputs,
                             Access access)
    : held_(std::make_unique<Held>()) {
  std::vector<tsl::mutex*> mutexes;
  mutexes.reserve(inputs.size());
  for (const int input : inputs) {
    mutexes.push_back(held_->variables.emplace_back(find_variable(unwrap(context), input))->mu());
  }
  std::sort(mutexes.begin(), mutexes.end(), std::less<>());
  mutexes.erase(std::unique(mutexes.begin(), mutexes.end()), mutexes.end());
  for (tsl::mutex* mutex : mutexes) {
    if (access == Access::kWrite) {
      held_->exclusive.emplace_back(*mutex);
    } else {
      held_->shared.emplace_back(*mutex);
    }
  }
  for (size_t place = 0; place < inputs.size(); ++place) {
    Tensor& value = *held_->variables[place]->tensor();
    if (!value.IsInitialized()) {
      throw StatusError(
          TF_FAILED_PRECONDITION,
          absl::StrCat("Attempting to use an uninitialized variable, input ", inputs[place]));
    }
    if (access == Access::kWrite) unshare(unwrap(context), value);
  }
}

VariableLocks::~VariableLocks() = default;

TF_DataType VariableLocks::type(int place) const {
  return static_cast<TF_DataType>(held_->variables[place]->tensor()->dtype());
}

void* VariableLocks::data(int place) const { return held_->variables[place]->tensor()->data(); }

std::vector<int64_t> VariableLocks::sizes(int place) const {
  const auto sizes = held_->variables[place]->tensor()->shape().dim_sizes();
  return {sizes.begin(), sizes.end()};
}

bool VariableLocks::distinct() const {
  return held_->exclusive.size() + held_->shared.size() == held_->variables.size();
}

}  // namespace sparsel::tf
