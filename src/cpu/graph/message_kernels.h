// What crosses to the message kernels in simd/.
#pragma once

#include "cpu/simd_kernels.h"
#include "ops/graph/messages.h"

namespace sparsel::cpu {

/// How many entries ahead a narrow row is prefetched. Wide ones would crowd the cache so early.
inline constexpr int kMessageLookahead = 64;

/// The results of one step for a few entries. Those of all steps stay in the first-level cache.
inline constexpr int kStepBytes = 8192;

/// Up to kBlock entries whose ids have been checked.
struct MessageBatch {
  const MessagePlan* plan;
  /// The row that each entry reads of a table, unless that is its own. kMessageLookahead more can
  /// be read.
  const int32_t* const* rows;
  int64_t first_entry;
  int entries;
  /// Zeroed once: kStepBytes for each table and step, aligned for any vector.
  char* scratch;
};

struct MessageKernels {
  void (*reduce)(const MessageBatch&, const RowBatch&, Reduce);
  void (*write)(const MessageBatch&, int64_t heads, void* out);
};

}  // namespace sparsel::cpu
