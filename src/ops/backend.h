// A back end is any subset of the families' kernels.
#pragma once

#include "ops/dense/kernels.h"
#include "ops/errors.h"
#include "ops/graph/kernels.h"
#include "ops/jagged/kernels.h"
#include "ops/neighbors/kernels.h"
#include "ops/sampling/kernels.h"
#include "ops/segments/kernels.h"
#include "ops/tables/kernels.h"

namespace sparsel {

inline constexpr KernelList kAllKernels{kDenseKernels,    kGraphKernels,    kJaggedKernels,
                                        kNeighborKernels, kSamplingKernels, kSegmentKernels,
                                        kTableKernels};

template <auto Operator>
inline constexpr const char* kNameOf = static_cast<const Kernel<Operator>&>(kAllKernels).name;

class Backend {
 public:
  enum class Memory : uint8_t {
    kHost,    ///< The caller may read it as soon as a kernel has returned.
    kDevice,  ///< Or any other that is written in the order of a stream.
  };

  explicit constexpr Backend(Memory memory) : memory_(memory) {}

  bool has_host_memory() const { return memory_ == Memory::kHost; }

  /// Null if this back end lacks it.
  template <auto Operator>
  decltype(Operator) find() const {
    return static_cast<const Kernel<Operator>&>(kernels_).function;
  }

  template <auto Operator>
  void add(decltype(Operator) function) {
    static_cast<Kernel<Operator>&>(kernels_).function = function;
  }

  /// Whether an operator that checks ids on a GPU waits for the outcome, as a CPU's does.
  bool waits_for_checks = false;

 private:
  Memory memory_;
  std::remove_const_t<decltype(kAllKernels)> kernels_ = kAllKernels;
};

template <auto Operator>
decltype(Operator) kernel_of(const Context& context) {
  const auto kernel = context.backend().find<Operator>();
  require(kernel != nullptr, "this context's back end has no kernel for it; use one for the CPU");
  return kernel;
}

/// Runs body(kernel), which checks the arguments and calls the kernel, under the operator's name.
template <auto Operator, class Body>
auto run_operator(const Context& context, const Body& body) {
  return run_operator(kNameOf<Operator>, [&] { return body(kernel_of<Operator>(context)); });
}

}  // namespace sparsel
