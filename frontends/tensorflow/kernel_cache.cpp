// Makes TensorFlow build the kernels of eager operators and functions anew, where no program can
// tell. Its own way drops them all, and with them the place in every seeded random sequence.
//
// The cache is private, so this file is compiled without access control.
#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "sparsel/export.h"
#include "tensorflow/core/common_runtime/eager/context.h"
#include "tensorflow/core/framework/node_def_util.h"

namespace sparsel::tf {
namespace {

using tensorflow::FunctionDef;
using tensorflow::FunctionLibraryDefinition;
using tensorflow::NodeDef;

bool is_unseeded(const NodeDef& node) {
  int64_t seed = 0;
  int64_t seed2 = 0;
  return TryGetNodeAttr(node, "seed", &seed) && TryGetNodeAttr(node, "seed2", &seed2) &&
         seed == 0 && seed2 == 0;
}

/// Whether the node's kernel may remember something from one run to the next.
bool keeps_state(const NodeDef& node) {
  // Stateful only for their effects, or for those of the functions that they call.
  constexpr std::array<std::string_view, 13> kForgetful{
      "Assert",    "Case",        "EagerPyFunc", "If",     "MergeV2Checkpoints",
      "PrintV2",   "PyFunc",      "RestoreV2",   "SaveV2", "StatefulPartitionedCall",
      "Timestamp", "VarHandleOp", "While"};
  const tensorflow::OpDef* op = nullptr;
  if (!tensorflow::OpRegistry::Global()->LookUpOpDef(node.op(), &op).ok()) return true;
  const auto is_resource = [](const auto& input) {
    return input.type() == tensorflow::DT_RESOURCE;
  };
  return op->is_stateful() && !is_unseeded(node) &&
         std::none_of(op->input_arg().begin(), op->input_arg().end(), is_resource) &&
         std::find(kForgetful.begin(), kForgetful.end(), node.op()) == kForgetful.end();
}

bool keeps_state(const tensorflow::KernelAndDevice& kernel,
                 const FunctionLibraryDefinition& library) {
  if (kernel.kernel() != nullptr) return keeps_state(kernel.kernel()->def());
  const auto record = library.FindRecord(kernel.name());
  if (!record) return true;
  const FunctionLibraryDefinition called = library.ReachableDefinitions(record->fdef());
  const auto has_such_node = [&](const FunctionDef& function) {
    return std::any_of(
        function.node_def().begin(), function.node_def().end(),
        [&](const NodeDef& node) { return !called.Contains(node.op()) && keeps_state(node); });
  };
  const std::vector<std::string> names = called.ListFunctionNames();
  return has_such_node(record->fdef()) ||
         std::any_of(names.begin(), names.end(),
                     [&](const std::string& name) { return has_such_node(*called.Find(name)); });
}

}  // namespace
}  // namespace sparsel::tf

/// `handle` is a TFE_Context. `report` gets the name of each function that has to keep its kernels.
extern "C" SPARSEL_EXPORT void sparsel_tensorflow_renew_kernels(void* handle,
                                                                void (*report)(const char*)) {
  auto& context = *static_cast<tensorflow::EagerContext*>(
      static_cast<tensorflow::ImmediateExecutionContext*>(handle));
  using Kernel = tensorflow::core::RefCountPtr<tensorflow::KernelAndDevice>;
  // Each is held here too, so that it is judged and destroyed outside the lock.
  std::vector<std::pair<tensorflow::Fprint128, Kernel>> cached;
  {
    const tensorflow::mutex_lock lock(context.cache_mu_);
    for (const auto& [key, kernel] : context.kernel_cache_) {
      kernel->Ref();
      cached.emplace_back(key, Kernel(kernel.get()));
    }
  }
  for (const auto& [key, kernel] : cached) {
    if (!sparsel::tf::keeps_state(*kernel, *context.FuncLibDef())) {
      const tensorflow::mutex_lock lock(context.cache_mu_);
      context.kernel_cache_.erase(key);
    } else if (kernel->kernel() == nullptr) {
      report(kernel->name().c_str());
    }
  }
}
