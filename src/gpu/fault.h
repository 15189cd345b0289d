// How a kernel tells the host of a bad index without making it wait.
#pragma once

#include <cstdint>

namespace sparsel::gpu {

struct Fault {
  enum Kind : int {
    kNone,
    kBadId,     // argument[at] is `found`, outside [0, bound).
    kDecrease,  // argument[at] is `found`, after `bound`.
    kBadEnds,   // The pointers run from `at` to `found`, not from 0 to `bound`.
  };

  Kind kind;
  int64_t at;
  int64_t found;
  int64_t bound;
};

/// In host memory. The names are string literals, which kernels only pass on.
struct FaultReport {
  Fault fault;
  const char* operator_name;
  const char* argument;
  int64_t serial;
};

/// In device memory, where atomics are cheap. All zeros means that there is no fault.
struct FaultRecord {
  int64_t priority;
  int lock;
};

/// One test of one argument.
struct Check {
  static constexpr int kPositionBits = 40;
  static constexpr int kSerialBits = 22;

  FaultRecord* record;
  FaultReport* report;
  const char* operator_name;
  const char* argument;

  /// Counts checks. Of many faults, the first position of the first check is the one reported.
  int64_t serial;
};

}  // namespace sparsel::gpu
