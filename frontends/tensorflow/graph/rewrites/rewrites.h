// The rewrites for the CPU. docs/tensorflow-rewrites.md says what each matches.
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

/// Larger patterns come before those that are a part of them.
inline constexpr std::array kCpuRewrites{
    Rewrite{"table_update", fuse_table_updates},
    Rewrite{"row_update", fuse_row_updates},
    Rewrite{"lookup", fuse_lookups},
    Rewrite{"gather", fuse_gathers},
    Rewrite{"layer_norm", fuse_layer_norms},
    Rewrite{"interaction", fuse_interactions},
};

}  // namespace sparsel::graph
