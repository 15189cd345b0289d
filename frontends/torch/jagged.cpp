// The jagged operators. Their schemas have FBGEMM's arguments, so that FBGEMM's names can be put on
// the same kernels, and a call of a few microseconds does not pass through Python.
#include <algorithm>
#include <cstdio>

#include "binding.h"

namespace sparsel::pytorch {
namespace {

// FBGEMM reads most arguments through a bare pointer, so it takes any shape, and more elements
// than it needs. python/sparsel/_ops/jagged/forms.py does the same in Python.

View flat(const View& view) { return {view.data(), view.dtype(), {view.size()}}; }

std::vector<View> each_flat(std::vector<View> views) {
  std::ranges::transform(views, views.begin(), flat);
  return views;
}

std::optional<View> leading(const std::optional<View>& view, int64_t count) {
  if (!view) return view;
  return View(view->data(), view->dtype(), {std::min(view->size(), count)});
}

/// Weights are a row for each value, unless their shape is only another form of a vector.
std::optional<View> bag_weights(const std::optional<View>& weights, const View& values) {
  if (!weights) return weights;
  const std::span<const int64_t> sizes = weights->shape().sizes();
  const bool is_one_each = values.size() > 0 && weights->size() == values.size();
  const bool is_vector = sizes.empty() || Shape(sizes.subspan(1)).elements() == 1 ||
                         (sizes[0] != values.size() && (sizes[0] == 1 || is_one_each));
  return is_vector ? flat(*weights) : weights;
}

template <Scan Kind>
Array running_sums(Context& context, const View& t_in) {
  return cumsum(context, t_in, Kind);
}

Array segment_sums(Context& context, int64_t batch_size, const View& csr_seg, const View& values) {
  return segment_sum_csr(context, batch_size, flat(csr_seg), values);
}

JaggedArrays permute_1d(Context& context, const View& permute, const View& lengths,
                        const View& values, const std::optional<View>& weights,
                        std::optional<int64_t> total) {
  return permute_1d_sparse_data(context, flat(permute), lengths, values,
                                bag_weights(weights, values), total);
}

JaggedArrays permute_2d(Context& context, const View& permute, const View& lengths,
                        const View& values, const std::optional<View>& weights,
                        std::optional<int64_t> total) {
  return permute_2d_sparse_data(context, flat(permute), lengths, values,
                                bag_weights(weights, values), total);
}

JaggedArrays permute_2d_flat(Context& context, const View& permute, const View& lengths,
                             const View& values, int64_t stride, const std::optional<View>& weights,
                             std::optional<int64_t> total) {
  return permute_2d_sparse_data(context, flat(permute), lengths, values,
                                bag_weights(weights, values), total, stride);
}

std::vector<Array> keyed_select(Context& context, const View& values, const View& lengths,
                                const View& offsets, const View& indices, int64_t batch_size,
                                const std::optional<View>& weights, std::optional<int64_t> total) {
  JaggedArrays picked = keyed_jagged_index_select_dim1(context, values, lengths, offsets, indices,
                                                       batch_size, weights, total);
  std::vector<Array> results;
  results.push_back(std::move(picked.values));
  results.push_back(std::move(picked.lengths));
  if (picked.weights) results.push_back(std::move(*picked.weights));
  return results;
}

Array expand(Context& context, const View& permute, const View& input_offset,
             const View& output_offset, int64_t output_size) {
  return expand_into_jagged_permute(context, flat(permute), flat(input_offset), flat(output_offset),
                                    output_size);
}

Array to_padded(Context& context, const View& values, const std::vector<View>& offsets,
                const std::vector<int64_t>& max_lengths, double padding_value) {
  return jagged_to_padded_dense(context, values, each_flat(offsets), max_lengths, padding_value);
}

/// Unlike the gradient of padding, FBGEMM's forward has no form without a width.
Array to_jagged_rows(Context& context, const View& dense, const std::vector<View>& offsets,
                     std::optional<int64_t> total) {
  Array values = dense_to_jagged(context, dense, each_flat(offsets), total);
  require(values.shape().rank() == 2, Argument{"dense"}, " has shape ", dense.shape(),
          ", which lacks a last dimension for the values");
  return values;
}

/// Empty values are padded whatever their offsets say, so their gradient must be served too.
Array padding_gradient(Context& context, const View& grad, const std::vector<View>& offsets,
                       int64_t rows) {
  require(rows >= 0, Argument{"total_L"}, " must be >= 0, but is ", rows);
  const bool has_width = grad.shape().rank() == std::ssize(offsets) + 2;
  const Shape shape = has_width ? Shape{rows, grad.shape()[-1]} : Shape{rows};
  if (shape.elements() == 0) return context.allocate(grad.dtype(), shape);
  return dense_to_jagged(context, grad, each_flat(offsets), rows);
}

void bucketize(Call& call) {
  Features features{call.tensor(), call.tensor()};
  const bool bucketize_pos = call.flag();
  const bool sequence = call.flag();
  Sharding sharding{flat(call.tensor()), call.integer()};
  const int64_t count = sharding.block_sizes.size();
  features.weights = call.optional_tensor();
  features.batch_size_per_feature = leading(call.optional_tensor(), count);
  call.integer();  // max_B only sizes a GPU's launch.
  std::vector<View>& boundaries = sharding.block_bucketize_pos = each_flat(call.tensors());
  if (std::ssize(boundaries) > count)
    boundaries.erase(boundaries.begin() + count, boundaries.end());
  sharding.keep_orig_idx = call.flag();
  sharding.total_num_blocks = leading(call.optional_tensor(), count);
  sharding.keep_orig_idx_per_feature = leading(call.optional_tensor(), count);
  give(call, block_bucketize_sparse_features(call.context(), features, sharding, bucketize_pos,
                                             sequence));
}

void check_bounds(Call& call) {
  enum Mode : uint8_t { kFatal, kWarning, kIgnore, kNone };
  TorchContext& context = call.context();
  const View rows_per_table = call.tensor();
  const MutableView indices = call.staged_tensor();
  const MutableView offsets = call.staged_tensor();
  const int64_t mode = call.integer();
  // Nothing can be written back beside an expanded argument, so `warning` must then need no copy.
  const std::string_view expanded = context.expanded_argument();
  const MutableView warning = expanded.empty() ? call.staged_tensor() : call.mutable_tensor();
  const std::optional<View> weights = call.optional_tensor();
  const std::optional<View> b_offsets = leading(call.optional_tensor(), rows_per_table.size() + 1);
  require(kFatal <= mode && mode <= kNone, Argument{"bounds_check_mode"},
          " must be 0 to 3, but is ", mode);
  require(warning.dtype() == DType::kInt64, Argument{"warning"}, " must have dtype int64, but has ",
          warning.dtype());
  require(mode != kWarning || warning.size() > 0, Argument{"warning"}, " must not be empty");
  require(context.expanded_argument() == expanded, Argument{"warning"},
          " is written in place, so it must not be expanded");
  if (weights && weights->size() > 0) {
    require(weights->shape().rank() > 0 && weights->shape()[0] == indices.size(),
            Argument{"weights"}, " has shape ", weights->shape(), ", but there are ",
            indices.size(), " indices");
  }
  if (mode == kNone) return;

  if (mode == kFatal || !expanded.empty()) {
    try {
      bounds_check_indices(context, rows_per_table, indices, offsets, false, b_offsets);
    } catch (const Refusal& refusal) {
      if (mode == kFatal) throw;
      fail(Argument{expanded},
           " is expanded, so nothing can be repaired in place: ", refusal.argument,
           refusal.problem);
    }
    if (mode != kWarning) return;
  }
  const BoundsFaults faults =
      repair_bounds(context, rows_per_table, indices, offsets, b_offsets,
                    mode == kWarning ? std::optional(warning) : std::nullopt);
  // Whether a GPU repairs anything is not known yet.
  const bool may_differ = faults.count > 0 || !context.backend().has_host_memory();
  if ((may_differ || warning.size() > 1) && expanded.empty()) context.write_back();
  if (mode == kWarning && faults.count > 0) {
    std::fprintf(stderr, "bounds_check_indices: %s; repaired %s in all\n", faults.first.c_str(),
                 to_text(faults.count).c_str());
  }
}

}  // namespace

std::vector<Binding> jagged_bindings() {
  return bind(kJaggedKernels,
              {
                  adapted<cumsum, running_sums<Scan::kComplete>>("complete_cumsum"),
                  adapted<cumsum, running_sums<Scan::kInclusive>>("inclusive_cumsum"),
                  adapted<cumsum, running_sums<Scan::kExclusive>>("exclusive_cumsum"),
                  adapted<segment_sum_csr, segment_sums>(),
                  adapted<permute_1d_sparse_data, permute_1d>("permute_1d"),
                  adapted<permute_2d_sparse_data, permute_2d>("permute_2d"),
                  adapted<permute_2d_sparse_data, permute_2d_flat>("permute_2d_flat"),
                  adapted<keyed_jagged_index_select_dim1, keyed_select>("keyed_select"),
                  adapted<expand_into_jagged_permute, expand>(),
                  adapted<jagged_to_padded_dense, to_padded>("to_padded"),
                  adapted<dense_to_jagged, to_jagged_rows>("to_jagged_rows"),
                  adapted<dense_to_jagged, padding_gradient>("padding_gradient"),
                  adapted<block_bucketize_sparse_features, bucketize>("block_bucketize"),
                  adapted<repair_bounds, check_bounds>(),
              });
}

}  // namespace sparsel::pytorch
