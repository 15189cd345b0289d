// What TensorFlow's C API lacks. Only abi.cpp and kernel_cache.cpp bind to its C++ ABI, which is
// why a build serves one version of TensorFlow. They are C++17, as TensorFlow is.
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

/// The names of the registered operators that start so, and of one's inputs and outputs.
std::vector<const char*> operators_starting_with(std::string_view start);
std::vector<const char*> argument_names(const char* op);

bool is_on_cpu(TF_OpKernelContext* context);

// The C API has these two as well, but allocates a wrapper in each call, which a step of hundreds
// of small kernels notices.
struct RawInput {
  const void* data;
  TF_DataType type;
  int rank;
};
/// Also writes its first `room` sizes.
RawInput raw_input(TF_OpKernelContext* context, int index, int64_t* sizes, int room);
/// Takes over one of the `spare` inputs if it can. The sizes must not overflow.
void* raw_output(TF_OpKernelContext* context, int index, const int64_t* sizes, int rank,
                 std::initializer_list<int> spare);

/// The intra-op threads.
struct ThreadPool;
ThreadPool* pool_of(TF_OpKernelContext* context);
/// How many of them the calling thread may use.
int threads_of(ThreadPool* pool);
void schedule(ThreadPool* pool, std::function<void()> task);

/// A list of integers among the attributes of the node whose shapes are being inferred.
std::vector<int64_t> integers_attribute(TF_ShapeInferenceContext* context, const char* name);

/// Whether a plugin has registered one. Registering a second aborts the process.
bool has_cpu_graph_optimizer();

using AttributeValues = std::vector<std::pair<const char*, std::variant<TF_DataType, bool>>>;

/// Runs a kernel in the place of the one that was called.
using StockKernel = std::function<void(TF_OpKernelContext*)>;

/// The CPU kernel that serves `op` with these attributes now, or an empty function if none does.
/// It must keep no state between calls, as every node shares it. It reports its errors by itself.
StockKernel stock_kernel(const char* op, const AttributeValues& attributes);

enum class Access : uint8_t { kRead, kWrite };

/// The CPU's kernel for a node of another device, whose arguments are all in host memory. It gets
/// copies of the variables, which for kWrite are copied back if it succeeds. It throws its errors.
StockKernel kernel_on_host(TF_OpKernelConstruction* node, Access access);

/// Makes input 0, a reference variable, output 0 too. `update` gets its elements and their sizes.
void update_reference(TF_OpKernelContext* context,
                      const std::function<void(void*, const std::vector<int64_t>&)>& update);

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
