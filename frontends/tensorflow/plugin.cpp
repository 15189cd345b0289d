// What the Python package calls while it switches the plugin on.
#include <dlfcn.h>

#include <atomic>
#include <string_view>

#include "abi.h"
#include "override.h"
#include "status.h"
#include "tensorflow/c/experimental/grappler/grappler.h"

extern "C" {

/// Overrides the stock kernels. Returns whether this was the first call in the process.
SPARSEL_EXPORT bool sparsel_tensorflow_start() {
  static std::atomic<bool> has_started = false;
  if (has_started.exchange(true)) return false;
  sparsel::tf::override_stock_kernels();
  return true;
}

SPARSEL_EXPORT bool sparsel_tensorflow_has_cpu_optimizer() {
  return sparsel::tf::has_cpu_graph_optimizer();
}

/// Whether loading this plugin would register a graph optimizer for the CPU.
SPARSEL_EXPORT bool sparsel_tensorflow_optimizes_cpu(const char* path) {
  // It stays open: its static objects may have registered operators.
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* symbol = library == nullptr ? nullptr : dlsym(library, "TF_InitGraph");
  if (symbol == nullptr) return false;
  TP_OptimizerConfigs configs{};
  TP_Optimizer optimizer{};
  TP_OptimizerRegistrationParams params{.struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE,
                                        .ext = nullptr,
                                        .major_version = GO_MAJOR,
                                        .minor_version = GO_MINOR,
                                        .patch_version = GO_PATCH,
                                        .device_type = nullptr,
                                        .optimizer_configs = &configs,
                                        .optimizer = &optimizer};
  reinterpret_cast<decltype(&TF_InitGraph)>(symbol)(&params, sparsel::tf::Status().get());
  return params.device_type != nullptr && std::string_view(params.device_type) == "CPU";
}

}  // extern "C"
