// How a kernel tells the host of a bad index without making it wait.
#pragma once

#include <cstdint>

namespace sparsel::gpu {

struct Fault {
  enum Kind : uint8_t {
    kNone,
    kBadId,     // argument[at] is `found`, outside [0, bound).
    kDecrease,  // argument[at] is `found`, after `bound`.
    kBadEnds,   // The pointers run from `at` to `found`, not from 0 to `bound`.
    kNegative,  // argument[at] is `found`.
    kPastEnd,   // argument[at] is `found`, more than `bound`.
    kWorded,    // The argument is a sentence, whose each {} stands for one of the `numbers`.
    kWordedId,  // Likewise, about an id.
  };

  static constexpr int kNumbers = 6;

  Kind kind;
  int64_t at;
  int64_t found;
  int64_t bound;
  int64_t numbers[kNumbers] = {};
};

/// In host memory. The names are string literals, which kernels only pass on.
struct FaultReport {
  Fault fault;
  const char* operator_name;
  const char* argument;
  int64_t serial;
};

/// In host memory: what a bounds check has repaired, until the host has seen it.
struct RepairNotice {
  FaultReport first;
  int64_t count;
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
