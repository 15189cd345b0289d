#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gpu/fault.h"
#include "gpu/runtime.h"
#include "sparsel/bounds.h"
#include "sparsel/context.h"

namespace sparsel::gpu {

/// Where kernels report a fault.
struct FaultSlot {
  FaultRecord* record;
  FaultReport* report;
};

/// One call of an operator: its context, and its view of the device's fault record. For a back end
/// that waits for checks it has a record to itself, so that no other call is halted or blamed.
class Call {
 public:
  /// Throws if an earlier call has left a fault.
  Call(Context& context, const char* operator_name);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  Context& context() { return *context_; }
  void* stream() const { return stream_; }

  /// For kernels to report faults in `argument`, which must be a string literal: a name or, for
  /// refuse(), a sentence. Checks are made in the order in which their faults should be told.
  Check check(const char* argument);

  /// Whether finish() will wait for the checks, so that an earlier wait holds nothing up.
  bool waits_for_checks() const;

  /// Waits for the device's bytes. Throws if any check so far has failed.
  void read(void* to, const void* from, size_t bytes);

  /// Likewise for the last of the int64 numbers.
  int64_t read_last(const View& numbers);

  RepairNotice* notice() const { return notice_; }

  /// Empties the notice, and returns what it said. Does not wait.
  BoundsFaults take_notice();

  /// Waits, and throws if any check has failed: with SPARSEL_SYNC_CHECKS=1, or if this call has
  /// made a check for a back end that waits for them.
  void finish();

 private:
  /// Waits for the device, and empties the slot.
  FaultReport take_fault();
  void throw_any_fault();

  std::optional<runtime::OnFirstCard> pinned_;
  Context* context_;
  void* stream_;
  const char* operator_name_;
  FaultSlot slot_{};
  /// Where the slot goes back to, if it is this call's alone.
  std::vector<FaultSlot>* spare_slots_ = nullptr;
  RepairNotice* notice_ = nullptr;
  int64_t first_serial_;
  bool has_pending_checks_ = false;
};

/// That of device::gpu_runtime(): gpu_backend(), but on the first card and with `waits_for_checks`.
const Backend& waiting_backend();

/// The text of the error that the fault would be thrown as.
std::string describe(const FaultReport& report);

}  // namespace sparsel::gpu
