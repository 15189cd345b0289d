#pragma once

#include "ops/kernel_list.h"
#include "sparsel/bandwidth.h"
#include "sparsel/sampling.h"

namespace sparsel {

inline constexpr KernelList kSamplingKernels{
    Kernel<random_walk>{"random_walk"},
    Kernel<biased_walk>{"biased_walk"},
    Kernel<match_nodes>{"match_nodes"},
    Kernel<sample_entries>{"sample_entries"},
    Kernel<sample_columns>{"sample_columns"},
    Kernel<sample_block>{"sample_block"},
    Kernel<relabel>{"relabel"},
    Kernel<induced_subgraph>{"induced_subgraph"},
    Kernel<sample_ego_networks>{"sample_ego_networks"},
    Kernel<sample_neighbors>{"sample_neighbors"},
    Kernel<sample_by_budget>{"sample_by_budget"},
    Kernel<reverse_cuthill_mckee>{"reverse_cuthill_mckee"},
};

}  // namespace sparsel
