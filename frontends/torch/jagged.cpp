// FBGEMM's sparse and jagged operators. Most have FBGEMM's own schemas and are registered straight
// on them, so that a call of a few microseconds does not pass through Python.
#include <algorithm>
#include <array>
#include <cstdio>

#include "binding.h"
#include "families.h"
#include "ops/errors.h"
#include "ops/jagged/bounds.h"
#include "sparsel/sparsel.h"

namespace sparsel::pytorch {

template <>
inline constexpr std::tuple kResults<Bags>{&Bags::lengths, &Bags::values, &Bags::weights};
template <>
inline constexpr std::tuple kResults<Buckets>{
    &Buckets::lengths, &Buckets::indices, &Buckets::weights, &Buckets::positions, &Buckets::slots};

namespace {

template <auto Value>
auto constant(Call& /*call*/) {
  return Value;
}

std::optional<int64_t> nothing(Call& /*call*/) { return std::nullopt; }

// FBGEMM reads most arguments through a bare pointer, so it takes any shape, and more elements
// than it needs. python/sparsel/fbgemm/_forms.py does the same in Python.

View flattened(const View& view) { return {view.data(), view.dtype(), {view.size()}}; }

View flat(Call& call) { return flattened(call.tensor()); }

std::vector<View> each_flat(Call& call) {
  std::vector<View> views = call.tensors();
  std::ranges::transform(views, views.begin(), flattened);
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
  return is_vector ? flattened(*weights) : weights;
}

Bags permute_bags(Context& context, const View& permute, const View& lengths, const View& values,
                  const std::optional<View>& weights, std::optional<int64_t> total) {
  return permute_1d_sparse_data(context, permute, lengths, values, bag_weights(weights, values),
                                total);
}

Bags permute_features(Context& context, const View& permute, const View& lengths,
                      const View& values, std::optional<int64_t> stride,
                      const std::optional<View>& weights, std::optional<int64_t> total) {
  return permute_2d_sparse_data(context, permute, lengths, values, bag_weights(weights, values),
                                total, stride);
}

void select_keyed(Call& call) {
  const std::tuple arguments{call.tensor(),          call.tensor(),  call.tensor(),
                             call.tensor(),          call.integer(), call.optional_tensor(),
                             call.optional_integer()};
  Bags bags = std::apply(
      [&](const auto&... read) { return keyed_jagged_index_select_dim1(call.context(), read...); },
      arguments);
  std::vector<Array> results;
  results.push_back(std::move(bags.values));
  results.push_back(std::move(bags.lengths));
  if (bags.weights) results.push_back(std::move(*bags.weights));
  call.give(std::move(results));
}

/// Unlike the gradient of padding, FBGEMM's forward has no form without a width.
Array dense_to_rows(Context& context, const View& dense, const std::vector<View>& offsets,
                    std::optional<int64_t> total) {
  Array values = dense_to_jagged(context, dense, offsets, total);
  require(values.shape().rank() == 2, "dense_to_jagged: dense has shape ", dense.shape(),
          ", which lacks a last dimension for the values");
  return values;
}

/// Empty values are padded whatever their offsets say, so their gradient must be served too.
Array padding_gradient(Context& context, const View& grad, const std::vector<View>& offsets,
                       int64_t rows) {
  require(rows >= 0, "dense_to_jagged: total_L must be >= 0, but is ", rows);
  const bool has_width = grad.shape().rank() == std::ssize(offsets) + 2;
  const Shape shape = has_width ? Shape{rows, grad.shape()[-1]} : Shape{rows};
  if (shape.elements() == 0) return context.allocate(grad.dtype(), shape);
  return dense_to_jagged(context, grad, offsets, rows);
}

void bucketize(Call& call) {
  Features features{call.tensor(), call.tensor()};
  const bool bucketize_pos = call.flag();
  const bool sequence = call.flag();
  Sharding sharding{flat(call), call.integer()};
  const int64_t count = sharding.block_sizes.size();
  features.weights = call.optional_tensor();
  features.batch_size_per_feature = leading(call.optional_tensor(), count);
  call.integer();  // max_B only sizes a GPU's launch.
  std::vector<View>& boundaries = sharding.block_bucketize_pos = each_flat(call);
  if (std::ssize(boundaries) > count)
    boundaries.erase(boundaries.begin() + count, boundaries.end());
  sharding.keep_orig_idx = call.flag();
  sharding.total_num_blocks = leading(call.optional_tensor(), count);
  sharding.keep_orig_idx_per_feature = leading(call.optional_tensor(), count);
  give(call, block_bucketize_sparse_features(call.context(), features, sharding, bucketize_pos,
                                             sequence));
}

std::string_view without_operator(const std::exception& error) {
  const std::string_view text = error.what();
  const size_t colon = text.find(": ");
  return colon == text.npos ? text : text.substr(colon + 2);
}

void check_bounds(Call& call) {
  enum Mode : uint8_t { kFatal, kWarning, kIgnore, kNone };
  const View rows_per_table = call.tensor();
  const MutableView indices = call.staged_tensor();
  const MutableView offsets = call.staged_tensor();
  const int64_t mode = call.integer();
  // Nothing can be written back beside an expanded argument, so `warning` must then need no copy.
  const std::string_view expanded = call.expanded_argument();
  const MutableView warning = expanded.empty() ? call.staged_tensor() : call.mutable_tensor();
  const std::optional<View> weights = call.optional_tensor();
  const std::optional<View> b_offsets = leading(call.optional_tensor(), rows_per_table.size() + 1);
  run_operator("bounds_check_indices", [&] {
    require(kFatal <= mode && mode <= kNone, "bounds_check_mode must be 0 to 3, but is ", mode);
    require(warning.dtype() == DType::kInt64, "warning must have dtype int64, but has ",
            warning.dtype());
    require(mode != kWarning || warning.size() > 0, "warning must not be empty");
    require(call.expanded_argument() == expanded,
            "warning is written in place, so it must not be expanded");
    if (weights && weights->size() > 0) {
      require(weights->shape().rank() > 0 && weights->shape()[0] == indices.size(),
              "weights has shape ", weights->shape(), ", but there are ", indices.size(),
              " indices");
    }
  });
  if (mode == kNone) return;

  Context& context = call.context();
  if (mode == kFatal || !expanded.empty()) {
    try {
      bounds_check_indices(context, rows_per_table, indices, offsets, false, b_offsets);
    } catch (const std::logic_error& error) {
      if (mode == kFatal) throw;
      fail("bounds_check_indices: ", expanded,
           " is expanded, so nothing can be repaired in place: ", without_operator(error));
    }
    if (mode != kWarning) return;
  }
  const BoundsFaults faults =
      repair_bounds(context, rows_per_table, indices, offsets, b_offsets,
                    mode == kWarning ? std::optional(warning) : std::nullopt);
  // Whether a GPU repairs anything is not known yet.
  const bool may_differ = faults.count > 0 || &context.backend() != &cpu_backend();
  if ((may_differ || warning.size() > 1) && expanded.empty()) call.write_back();
  if (mode == kWarning && faults.count > 0) {
    std::fprintf(stderr, "bounds_check_indices: %s; repaired %s in all\n", faults.first.c_str(),
                 to_text(faults.count).c_str());
  }
}

constexpr std::array kOwnOperators{
    Operator{"permute_pooled_embs", "pooled_embs offset_dim_list permute_list",
             forward<permute_pooled_embs, tensor, tensor, tensor>},
    Operator{"init_address_lookup", "address_lookups buffer_offsets emb_sizes",
             forward<init_address_lookup, mutable_tensor, tensor, tensor>},
};

constexpr std::array kFbgemmOperators{
    Operator{"asynchronous_complete_cumsum", "t_in",
             forward<cumsum, tensor, constant<Scan::kComplete>>},
    Operator{"asynchronous_inclusive_cumsum", "t_in",
             forward<cumsum, tensor, constant<Scan::kInclusive>>},
    Operator{"asynchronous_exclusive_cumsum", "t_in",
             forward<cumsum, tensor, constant<Scan::kExclusive>>},
    Operator{"segment_sum_csr", "batch_size# csr_seg values",
             forward<segment_sum_csr, integer, flat, tensor>},
    Operator{"permute_1D_sparse_data", "permute lengths values weights? permuted_lengths_sum#?",
             forward<permute_bags, flat, tensor, tensor, optional_tensor, optional_integer>},
    Operator{"permute_2D_sparse_data", "permute lengths values weights? permuted_lengths_sum#?",
             forward<permute_features, flat, tensor, tensor, nothing, optional_tensor,
                     optional_integer>},
    Operator{"permute_2D_sparse_data_input1D",
             "permute lengths values stride# weights? permuted_lengths_sum#?",
             forward<permute_features, flat, tensor, tensor, integer, optional_tensor,
                     optional_integer>},
    Operator{"keyed_jagged_index_select_dim1",
             "values lengths offsets indices batch_size# weights? selected_lengths_sum#?",
             select_keyed},
    Operator{"invert_permute", "permute", forward<invert_permute, tensor>},
    Operator{"offsets_range", "offsets range_size#", forward<offsets_range, tensor, integer>},
    Operator{"expand_into_jagged_permute", "permute input_offset output_offset output_size#",
             forward<expand_into_jagged_permute, flat, flat, flat, integer>},
    Operator{"jagged_to_padded_dense_forward", "values offsets[] max_lengths#[] padding_value#",
             forward<jagged_to_padded_dense, tensor, each_flat, integers, number>},
    Operator{"jagged_to_padded_dense_backward", "grad_output offsets[] total_L#",
             forward<padding_gradient, tensor, each_flat, integer>},
    Operator{"dense_to_jagged_forward", "dense x_offsets[] total_L#?",
             forward<dense_to_rows, tensor, each_flat, optional_integer>},
    Operator{"block_bucketize_sparse_features",
             "lengths indices bucketize_pos# sequence# block_sizes my_size# weights? "
             "batch_size_per_feature? max_B# block_bucketize_pos[]? keep_orig_idx# "
             "total_num_blocks? keep_orig_idx_per_feature?",
             bucketize},
    Operator{"bounds_check_indices",
             "rows_per_table indices offsets bounds_check_mode# warning weights? B_offsets? max_B# "
             "b_t_map? info_B_num_bits# info_B_mask# bounds_check_version# prefetch_pipeline#",
             check_bounds},
};

/// Raises what FBGEMM raises, under FBGEMM's name: a RuntimeError, but for one operator.
template <size_t Index>
void boxed_as_fbgemm(uint64_t* stack, uint64_t arguments, uint64_t results) {
  try {
    boxed<kFbgemmOperators, Index>(stack, arguments, results);
  } catch (const std::logic_error& error) {
    const std::string_view name = kFbgemmOperators[Index].name;
    const std::string_view why = without_operator(error);
    if (name == "dense_to_jagged_forward") fail(name, ": ", why);
    fail<std::runtime_error>(name, ": ", why);
  }
}

constexpr auto kFbgemmKernels = []<size_t... Index>(std::index_sequence<Index...>) {
  return std::array{boxed_as_fbgemm<Index>...};
}(std::make_index_sequence<kFbgemmOperators.size()>());

}  // namespace

void register_jagged(TorchLibraryOpaque* library) { register_all<kOwnOperators>(library); }

/// Registers this library's kernel on fbgemm::name, until the result is given back. Null on
/// failure.
extern "C" SPARSEL_EXPORT TorchLibraryOpaque* sparsel_take_over_fbgemm(const char* name) {
  for (size_t at = 0; at < kFbgemmOperators.size(); ++at) {
    if (std::string_view(name) != kFbgemmOperators[at].name) continue;
    TorchLibraryOpaque* library = nullptr;
    if (aoti_torch_library_init_impl("fbgemm", dispatch_key(), "sparsel", 0, &library) != 0) break;
    if (torch_library_impl(library, name, kFbgemmKernels[at], kAbiVersion) == 0) return library;
    aoti_torch_delete_library_object(library);
  }
  return nullptr;
}

extern "C" SPARSEL_EXPORT void sparsel_give_back_fbgemm(TorchLibraryOpaque* library) {
  aoti_torch_delete_library_object(library);
}

}  // namespace sparsel::pytorch
