// The rewrites. docs/tensorflow-rewrites.md and docs/contributing/tensorflow.md describe them.
#pragma once

#include <array>

#include "graph/pass.h"

namespace sparsel::graph {

void fuse_table_updates(Pass& pass);
void fuse_row_updates(Pass& pass);
void fuse_lookups(Pass& pass);
void fuse_gathers(Pass& pass);
void fuse_layer_norms(Pass& pass);
void fuse_interactions(Pass& pass);
void fuse_matmuls(Pass& pass);
void fuse_dense_updates(Pass& pass);
void merge_scalar_reads(Pass& pass);
void convert_layout(Pass& pass);
void convert_precision(Pass& pass);
/// No switch turns it off, as the graph would not run.
void repair_for_device(Graph& graph);

/// Larger patterns come before those that are a part of them.
inline constexpr std::array kCpuRewrites{
    Rewrite{"table_update", fuse_table_updates},
    Rewrite{"row_update", fuse_row_updates},
    Rewrite{"lookup", fuse_lookups},
    Rewrite{"gather", fuse_gathers},
    Rewrite{"layer_norm", fuse_layer_norms},
    Rewrite{"interaction", fuse_interactions},
};

struct DevicePasses {
  bool operator==(const DevicePasses&) const = default;

  bool fusion = true;
  bool layout = false;
  Precision precision = {};
};

/// Fusions come first, as they would not match across a transpose or a cast.
inline std::vector<Rewrite> device_rewrites(const DevicePasses& passes) {
  std::vector<Rewrite> rewrites;
  if (passes.fusion) {
    rewrites.assign(kCpuRewrites.begin(), kCpuRewrites.end());
    rewrites.push_back({"matmul", fuse_matmuls});
    rewrites.push_back({"dense_update", fuse_dense_updates});
    rewrites.push_back({"scalar_reads", merge_scalar_reads});
  }
  if (passes.layout) rewrites.push_back({"layout", convert_layout});
  if (passes.precision.is_mixed()) rewrites.push_back({"mixed_precision", convert_precision});
  return rewrites;
}

}  // namespace sparsel::graph
