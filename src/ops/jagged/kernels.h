#pragma once

#include "ops/jagged/bounds.h"
#include "ops/kernel_list.h"
#include "sparsel/bucketize.h"
#include "sparsel/padding.h"
#include "sparsel/permute.h"
#include "sparsel/ranges.h"
#include "sparsel/sums.h"

namespace sparsel {

inline constexpr KernelList kJaggedKernels{
    Kernel<cumsum>{"cumsum"},
    Kernel<segment_sum_csr>{"segment_sum_csr"},
    Kernel<permute_1d_sparse_data>{"permute_1d_sparse_data"},
    Kernel<permute_2d_sparse_data>{"permute_2d_sparse_data"},
    Kernel<keyed_jagged_index_select_dim1>{"keyed_jagged_index_select_dim1"},
    Kernel<permute_pooled_embs>{"permute_pooled_embs"},
    Kernel<invert_permute>{"invert_permute"},
    Kernel<offsets_range>{"offsets_range"},
    Kernel<expand_into_jagged_permute>{"expand_into_jagged_permute"},
    Kernel<init_address_lookup>{"init_address_lookup"},
    Kernel<jagged_to_padded_dense>{"jagged_to_padded_dense"},
    Kernel<dense_to_jagged>{"dense_to_jagged"},
    Kernel<block_bucketize_sparse_features>{"block_bucketize_sparse_features"},
    Kernel<bounds_check_indices>{"bounds_check_indices"},
    Kernel<repair_bounds>{"bounds_check_indices"},
};

}  // namespace sparsel
