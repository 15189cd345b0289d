// What TensorFlow's C API lacks. abi.cpp is the only file that binds to its C++ ABI, and the reason
// why a build serves one version of TensorFlow. It is C++17, as TensorFlow is.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tensorflow/c/tf_datatype.h"

struct TF_OpKernelConstruction;
struct TF_OpKernelContext;
struct TF_ShapeInferenceContext;

namespace sparsel::tf {

/// The name of the operator, such as "Unique".
std::string_view op_name(TF_OpKernelConstruction* node);
std::string_view op_name(TF_OpKernelContext* context);

/// How many threads of the intra-op pool this kernel may use.
int pool_threads(TF_OpKernelContext* context);
void schedule(TF_OpKernelContext* context, std::function<void()> task);

/// A list of integers among the attributes of the node whose shapes are being inferred.
std::vector<int64_t> integers_attribute(TF_ShapeInferenceContext* context, const char* name);

/// Whether a plugin has registered one. Registering a second aborts the process.
bool has_cpu_graph_optimizer();

using AttributeValues = std::vector<std::pair<const char*, std::variant<TF_DataType, bool>>>;

/// Runs a kernel in the place of the one that was called. It reports its errors by itself.
using StockKernel = std::function<void(TF_OpKernelContext*)>;

/// The CPU kernel that serves `op` with these attributes now, or an empty function if none does.
/// It must keep no state between calls, as every node shares it.
StockKernel stock_kernel(const char* op, const AttributeValues& attributes);

enum class Access : uint8_t { kRead, kWrite };

/// The locks and values behind Variables, whose contract is in variables.h.
class VariableLocks {
 public:
  VariableLocks(TF_OpKernelContext* context, const std::vector<int>& inputs, Access access);
  ~VariableLocks();

  TF_DataType type(int place) const;
  void* data(int place) const;
  std::vector<int64_t> sizes(int place) const;
  bool distinct() const;

 private:
  struct Held;
  std::unique_ptr<Held> held_;
};

}  // namespace sparsel::tf
