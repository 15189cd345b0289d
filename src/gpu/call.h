#pragma once

#include "gpu/fault.h"
#include "sparsel/context.h"

namespace sparsel::gpu {

/// One call of an operator: its context, and its view of the device's fault record.
class Call {
 public:
  /// Throws if an earlier call has left a fault.
  Call(Context& context, const char* operator_name);

  Context& context() { return *context_; }
  void* stream() const { return stream_; }

  /// For kernels to report faults in `argument`, which must be a string literal.
  Check check(const char* argument);

  /// Waits for the last of the int64 numbers. Throws if any check so far has failed.
  int64_t read_last(const View& numbers);

  /// With SPARSEL_SYNC_CHECKS=1, waits, and throws if any check has failed.
  void finish();

 private:
  void throw_any_fault();

  Context* context_;
  void* stream_;
  const char* operator_name_;
  FaultRecord* record_ = nullptr;
  FaultReport* report_ = nullptr;
  int64_t first_serial_;
};

}  // namespace sparsel::gpu
