// The graph optimizers that TensorFlow calls for the CPU and for the device.
#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <mutex>

#include "device/registry.h"
#include "graph/facts.h"
#include "graph/rewrites/rewrites.h"
#include "sparsel/export.h"
#include "status.h"
#include "tensorflow/c/experimental/grappler/grappler.h"

namespace sparsel::tf {
namespace {

constexpr const char* kSwitches = "SPARSEL_DISABLE_REWRITES";
constexpr const char* kReport = "_SPARSEL_REWRITE_REPORT";  // Set by `sparsel run --profile`.

static_assert(graph::kDevice == device::kType);

std::mutex passes_mutex;
thread_local bool is_for_export = false;

graph::DevicePasses& chosen_passes() {
  static graph::DevicePasses passes;
  return passes;
}

graph::NameSet names_in(std::string_view list) {
  graph::NameSet names;
  while (!list.empty()) {
    const std::string_view name = list.substr(0, list.find_first_of(", "));
    list.remove_prefix(std::min(name.size() + 1, list.size()));
    if (!name.empty()) names.emplace(name);
  }
  return names;
}

/// A misspelt name turns all off. Throwing would also lose the repairs, without which a graph on
/// the device may be wrong.
std::vector<graph::Rewrite> without_disabled(std::vector<graph::Rewrite> rewrites) {
  const std::vector all =
      graph::device_rewrites({.layout = true, .precision = {.type = graph::DataType::kHalf}});
  const char* setting = std::getenv(kSwitches);
  for (const std::string& name : names_in(setting == nullptr ? "" : setting)) {
    const auto is_named = [&](const graph::Rewrite& one) {
      return name == "all" || one.name == name;
    };
    if (std::ranges::none_of(all, is_named)) {
      std::string message = std::string(kSwitches) + " holds '" + name +
                            "', so sparsel rewrites nothing. The names are";
      for (const graph::Rewrite& one : all) message.append(" ").append(one.name) += ',';
      std::cerr << message + " all\n";
      return {};
    }
    std::erase_if(rewrites, is_named);
  }
  return rewrites;
}

/// One line for each outcome. A single write keeps the lines of several processes apart.
void report(const std::vector<graph::Outcome>& outcomes) {
  const char* path = std::getenv(kReport);
  if (path == nullptr || outcomes.empty()) return;
  std::string lines;
  for (const auto& [rewrite, node, why_not] : outcomes) {
    lines.append(rewrite).append("\t").append(node).append("\t").append(why_not) += '\n';
  }
  std::ofstream(path, std::ios::app) << lines;
}

void rewrite(graph::Pass pass, std::vector<graph::Rewrite> rewrites) {
  for (const graph::Rewrite& one : without_disabled(std::move(rewrites))) pass.run(one);
  report(pass.outcomes());
}

void rewrite_for_cpu(graph::Graph& graph) {
  rewrite({graph, graph::kCpu}, {graph::kCpuRewrites.begin(), graph::kCpuRewrites.end()});
}

void rewrite_for_device(graph::Graph& graph) {
  graph::repair_for_device(graph);
  std::unique_lock lock(passes_mutex);
  const graph::DevicePasses passes = chosen_passes();
  lock.unlock();
  rewrite({graph, graph::kDevice, passes.precision}, graph::device_rewrites(passes));
}

template <void (*RewriteAll)(graph::Graph&)>
void optimize(void* /*optimizer*/, const TF_Buffer* given, const TF_GrapplerItem* item,
              TF_Buffer* result, TF_Status* status) {
  catch_into(status, [&] {
    // This is how an optimizer tells TensorFlow to keep the graph that it has.
    const auto keep_graph = [] { throw StatusError(TF_ABORTED, "Nothing to do."); };
    if (is_for_export) keep_graph();
    const graph::Facts facts = facts_of(item);
    graph::Graph graph({static_cast<const char*>(given->data), given->length}, facts);
    RewriteAll(graph);
    if (!graph.has_changed()) keep_graph();
    const std::string graph_def = graph.serialize();
    char* bytes = new char[graph_def.size()];
    std::ranges::copy(graph_def, bytes);
    result->data = bytes;
    result->length = graph_def.size();
    result->data_deallocator = [](void* data, size_t) { delete[] static_cast<char*>(data); };
  });
}

void describe(TP_OptimizerRegistrationParams& params, const char* device_type,
              decltype(TP_Optimizer::optimize_func) optimize_func) {
  params.struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params.device_type = device_type;
  params.optimizer_configs->struct_size = TP_OPTIMIZER_CONFIGS_STRUCT_SIZE;
  params.optimizer->struct_size = TP_OPTIMIZER_STRUCT_SIZE;
  params.optimizer->optimize_func = optimize_func;
}

}  // namespace

extern "C" {

SPARSEL_EXPORT void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status* /*status*/) {
  describe(*params, "CPU", optimize<rewrite_for_cpu>);
}

/// TensorFlow takes one optimizer from each library, so the device's library calls this.
SPARSEL_EXPORT void sparsel_tensorflow_init_device_graph(TP_OptimizerRegistrationParams* params,
                                                         TF_Status* /*status*/) {
  describe(*params, device::kType, optimize<rewrite_for_device>);
}

/// While it is set, the graphs that this thread optimizes stay as they are.
SPARSEL_EXPORT void sparsel_tensorflow_set_exporting(bool is_exporting) {
  is_for_export = is_exporting;
}

/// `half_type` is a DataType, or 0 for none. The lists hold operators, separated by commas. Returns
/// whether anything has changed.
SPARSEL_EXPORT bool sparsel_tensorflow_set_device_passes(bool fusion, bool layout, int half_type,
                                                         const char* allow, const char* deny) {
  const graph::DevicePasses passes{
      fusion, layout, {graph::DataType{half_type}, names_in(allow), names_in(deny)}};
  const std::lock_guard lock(passes_mutex);
  return std::exchange(chosen_passes(), passes) != passes;
}

}  // extern "C"
}  // namespace sparsel::tf
