// The GPU back end's operators. Their contracts are in include/sparsel and src/ops.
#pragma once

#include "gpu/call.h"
#include "ops/dense/backend.h"
#include "ops/tables/slices.h"
#include "sparsel/sparsel.h"

namespace sparsel::gpu {

Extremes spmm(Call& call, const Segments& segments, const View& mat, Reduce reduce, bool with_arg);
Array sddmm(Call& call, const Csr& pattern, const View& left, const View& right);
Array extreme_value_grad(Call& call, const View& col, const View& arg, const View& grad,
                         const View& mat);
Array extreme_mat_grad(Call& call, const View& col, const std::optional<View>& value,
                       const View& arg, const View& grad, int64_t n);
Array ind2ptr(Call& call, const View& ind, int64_t size);
Array ptr2ind(Call& call, const View& ptr, int64_t entries);
Array survey(Call& call, const std::optional<View>& row, const View& col);
CooArrays sort_coo(Call& call, const Coo& entries, const Carry& carry, int64_t m, int64_t n);
Groups group_coo(Call& call, const Coo& entries, const Carry& carry, int64_t m, int64_t n);
CsrArrays transpose(Call& call, const Csr& matrix, const Carry& carry, int64_t n,
                    DType index_dtype);
CsrArrays select_rows(Call& call, const Csr& matrix, const Carry& carry, const View& index);
CooArrays filter_entries(Call& call, const Coo& entries, const Carry& carry, const View& mask);
CsrArrays set_diag(Call& call, const Csr& matrix, const Carry& carry, int64_t n, int64_t k);
Array non_diag_mask(Call& call, const Coo& entries, int64_t m, int64_t n, int64_t k);
CsrArrays spspmm(Call& call, const Factor& a, const Factor& b, int64_t n);
Array spspmm_sampled(Call& call, const Csr& pattern, const Factor& a, const Factor& b, int64_t n);
Array random_walk(Call& call, const Csr& graph, const View& start, int64_t length, uint64_t key);

Array cumsum(Call& call, const View& t_in, Scan kind);
Array segment_sum_csr(Call& call, int64_t batch_size, const View& csr_seg, const View& values);
Bags permute_1d_sparse_data(Call& call, const View& permute, const View& lengths,
                            const View& values, const std::optional<View>& weights,
                            std::optional<int64_t> permuted_lengths_sum);
Bags permute_2d_sparse_data(Call& call, const View& permute, const View& lengths,
                            const View& values, const std::optional<View>& weights,
                            std::optional<int64_t> permuted_lengths_sum,
                            std::optional<int64_t> stride);
Bags keyed_jagged_index_select_dim1(Call& call, const View& values, const View& lengths,
                                    const View& offsets, const View& indices, int64_t batch_size,
                                    const std::optional<View>& weights,
                                    std::optional<int64_t> selected_lengths_sum);
Array permute_pooled_embs(Call& call, const View& pooled_embs, const View& offset_dim_list,
                          const View& permute_list);
Array invert_permute(Call& call, const View& permute);
Array offsets_range(Call& call, const View& offsets, int64_t range_size);
Array expand_into_jagged_permute(Call& call, const View& permute, const View& input_offset,
                                 const View& output_offset, int64_t output_size);
void init_address_lookup(Call& call, const MutableView& address_lookups, const View& buffer_offsets,
                         const View& emb_sizes);
Array jagged_to_padded_dense(Call& call, const View& values, std::span<const View> offsets,
                             std::span<const int64_t> max_lengths, double padding_value);
Array dense_to_jagged(Call& call, const View& dense, std::span<const View> offsets,
                      std::optional<int64_t> total_rows);
Buckets block_bucketize_sparse_features(Call& call, const Features& features,
                                        const Sharding& sharding, bool bucketize_pos,
                                        bool sequence);
BoundsFaults bounds_check_indices(Call& call, const View& rows_per_table,
                                  const MutableView& indices, const MutableView& offsets,
                                  bool repair, const std::optional<View>& b_offsets);
BoundsFaults repair_bounds(Call& call, const View& rows_per_table, const MutableView& indices,
                           const MutableView& offsets, const std::optional<View>& b_offsets,
                           const std::optional<MutableView>& count);

Array lookup(Call& call, const Tables& tables, const Batch& bags, int64_t size, DType dtype);
Array lookup_weights_grad(Call& call, const Tables& tables, const Batch& bags, const View& grad);
Array lookup_tables_grad(Call& call, const Tables& tables, const Batch& bags, const View& grad);
void update_tables(Call& call, const MutableView& weights, const Tables& tables, const Batch& bags,
                   const View& grad, const Optimizer& optimizer);
Array quantize_rows(Call& call, const View& rows, int64_t bits, bool header_last);

Array layer_norm(Call& call, const View& x, const View& gamma, const View& beta, double epsilon);
LayerNormGrads layer_norm_grad(Call& call, const View& grad, const View& x, const View& gamma,
                               double epsilon);
Array interaction(Call& call, const View& x, const std::optional<View>& pairs);
Array interaction_grad(Call& call, const View& grad, const View& x,
                       const std::optional<View>& pairs);
Array sparse_segment_reduce(Call& call, const View& data, const SegmentEntries& entries,
                            int64_t segments);
Array sparse_segment_grad(Call& call, const View& grad, const SegmentEntries& entries,
                          int64_t rows);
SparseRows sparse_segment_grad_rows(Call& call, const View& grad, const SegmentEntries& entries,
                                    int64_t rows);
Array unsorted_segment_sum(Call& call, const View& data, const View& segment_ids, int64_t segments);
Array spmm_coo(Call& call, const CooMatrix& matrix, const View& dense, bool transpose_matrix,
               bool transpose_dense);
Uniques unique(Call& call, const View& ids, DType position_dtype);
void apply_slices(Call& call, std::span<const MutableView> variables, const View& ids,
                  const View& values, const SliceRule& rule);

/// A function of one operand may be given two, and then takes their sum: a product and its bias.
void map_elements(Call& call, const dense::MapPlan& plan);
void reduce_elements(Call& call, const dense::ReducePlan& plan);
void copy_elements(Call& call, const dense::CopyPlan& plan);
void multiply_matrices(Call& call, const dense::ProductPlan& plan);
void gather_rows(Call& call, const View& table, const View& ids, const MutableView& out);
void scatter_rows(Call& call, dense::Update update, const MutableView& table, const View& ids,
                  const View& values);

/// spmm for pointers that the back end has made, which may end before the entries do. The rows of a
/// half type may have float weights, and the result any shape of the right size.
Array reduce_groups(Call& call, const Segments& groups, const View& mat, Reduce reduce,
                    const Shape& shape);

/// The sums of terms[order[ptr[i]:ptr[i + 1]]], in the given shape.
Array sum_runs(Call& call, const View& ptr, const std::optional<View>& order, const View& terms,
               const Shape& shape);

}  // namespace sparsel::gpu
