#include <vector>

#include "gpu/backend.h"
#include "gpu/jagged/lengths.h"
#include "gpu/loops/row_copy.h"
#include "gpu/loops/scan.h"
#include "ops/errors.h"
#include "ops/jagged/permute.h"

namespace sparsel::gpu {
namespace {

/// Segment g * bound + ids[j] of `offsets`, for each group g and then each j.
struct Picks {
  Picks(const View& picked, int64_t id_bound, const Check& id_check, const Pointers& segments,
        int64_t group_count = 1)
      : ids(picked),
        count(picked.size() * group_count),
        by_ids(std::max<int64_t>(picked.size(), 1)),
        bound(id_bound),
        check(id_check),
        offsets(segments) {}

  /// Empty for a bad id.
  SPARSEL_DEVICE Run operator[](int64_t pick) const {
    const Divisor::Result place = by_ids.divide(pick);
    const int64_t id = ids[place.remainder];
    if (!accept_id(check, place.remainder, id, bound)) return {0, 0};
    const int64_t segment = static_cast<int64_t>(place.quotient) * bound + id;
    if (segment >= offsets.rows) return {0, 0};
    return {offsets[segment], clamp(offsets.length(segment), 0, INT64_MAX)};
  }

  Indices ids;
  int64_t count;
  Divisor by_ids;
  int64_t bound;
  Check check;
  Pointers offsets;
};

/// Where each pick starts in the result, and in the source.
struct Placement {
  Array ptr;
  Array sources;
};

/// The size that the caller has given the result, and the sentence for a wrong one.
struct GivenTotal {
  std::optional<int64_t> size;
  const char* sentence;
};

constexpr const char* kWrongSum = "permuted_lengths_sum is {}, but the picked lengths add up to {}";

/// The length of each pick goes to `lengths`, if given.
Placement place(Call& call, const Picks& picks, const std::optional<MutableView>& lengths,
                const std::optional<View>& weights, const GivenTotal& given) {
  const Shape shape = weights ? weights->shape() : Shape{INT64_MAX};
  require(shape.rank() > 0, Argument{"weights"}, " has shape [], but needs a row for each value");
  const int64_t weight_rows = shape[0];
  const int64_t weight_width = shape.rank() == 2 ? shape[1] : -1;
  const Check short_weights =
      call.check(shape.rank() == 1   ? "weights has shape [{}], but the bags end at {}"
                 : shape.rank() == 2 ? "weights has shape [{}, {}], but the bags end at {}"
                                     : "weights has shape [{}, ...], but the bags end at {}");
  const Check overflow = call.check("the sum of the picked lengths overflows");
  const Check wrong_total = call.check(given.sentence);

  Placement out{allocate<int64_t>(call.context(), picks.count + 1),
                allocate<int64_t>(call.context(), picks.count)};
  auto* ptr = out.ptr.mutable_data<int64_t>();
  auto* sources = out.sources.mutable_data<int64_t>();
  const MutableIndices picked(lengths);
  const bool has_total = given.size.has_value();
  const int64_t given_total = given.size.value_or(0);
  scan<SaturatingPlus>(
      call, 1, picks.count + 1,
      [=] __device__(int64_t, int64_t at) -> int64_t {
        if (at == 0) return 0;
        const Run run = picks[at - 1];
        sources[at - 1] = run.from;
        if (picked.data != nullptr) picked.set(at - 1, run.rows);
        return run.rows;
      },
      [=] __device__(int64_t, int64_t at, int64_t total) {
        ptr[at] = total;
        if (at < picks.count) return;
        const int64_t end = picks.offsets[picks.offsets.rows];
        if (end > weight_rows) {
          refuse(short_weights, 0, weight_rows, weight_width >= 0 ? weight_width : end, end);
        }
        if (total == INT64_MAX) refuse(overflow, 0);
        if (has_total && total != given_total) refuse(wrong_total, 0, given_total, total);
      });
  return out;
}

void copy_picks(Call& call, const RowFinder& finder, const Placement& placement, const View& source,
                Array& out) {
  if (out.size() == 0) return;
  const auto* sources = placement.sources.data<int64_t>();
  copy_rows(call, out, source, out.size() / out.shape()[0], [=] __device__(int64_t row) {
    if (finder.pointers.rows == 0) return Run{Run::kPadding, INT64_MAX};
    const int64_t pick = finder.row_of(row);
    return Run{sources[pick] + row - finder.pointers[pick], finder.pointers[pick + 1] - row};
  });
}

/// Fills `lengths` too, if each pick is one of them.
JaggedArrays gather_bags(Call& call, const Picks& picks, Array lengths, bool picks_are_bags,
                         const View& values, const std::optional<View>& weights,
                         const GivenTotal& given) {
  const Placement placement =
      place(call, picks, picks_are_bags ? std::optional<MutableView>(lengths) : std::nullopt,
            weights, given);
  // A negative total is wrong, and waiting throws that.
  const int64_t total = given.size.value_or(-1) >= 0 ? *given.size : call.read_last(placement.ptr);
  JaggedArrays out{std::move(lengths), call.context().allocate(values.dtype(), {total}),
                   std::nullopt};
  const RowMap map(call, {placement.ptr, total});
  copy_picks(call, map.finder(), placement, values, out.values);
  if (!weights) return out;
  std::vector<int64_t> shape(weights->shape().sizes().begin(), weights->shape().sizes().end());
  shape[0] = total;
  out.weights = call.context().allocate(weights->dtype(), Shape(shape));
  copy_picks(call, map.finder(), placement, *weights, *out.weights);
  return out;
}

Array offsets_within(Call& call, const View& lengths, const View& values, int64_t stride) {
  return offsets_of(
      call, lengths,
      {call.check("lengths"),
       call.check("the sum of lengths overflows"),
       {call.check("lengths add up to {}, but there are {} values"), values.size(), false}},
      stride);
}

/// Checks a permutation. Slot i of the result is its size less the first position that holds i.
Array claim_slots(Call& call, const View& permute, const char* name, const char* repeats) {
  const int64_t size = permute.size();
  const Check id_check = call.check(name);
  const Check repeat_check = call.check(repeats);
  Array out = allocate<int64_t>(call.context(), size);
  auto* claims = out.mutable_data<int64_t>();
  fill_zeros(call, out);
  const Indices ids(permute);
  for_each(call, size, [=] __device__(int64_t at) {
    if (!accept_id(id_check, at, ids[at], size)) return;
    const int64_t rival = device::atomic_max(claims + ids[at], size - at);
    // In any order of arrival, each position but the first is the later one of some meeting.
    const int64_t later = std::max(at, size - rival);
    if (rival != 0) refuse(repeat_check, later, later, ids[at]);
  });
  return out;
}

}  // namespace

JaggedArrays permute_1d_sparse_data(Call& call, const View& permute, const View& lengths,
                                    const View& values, const std::optional<View>& weights,
                                    std::optional<int64_t> permuted_lengths_sum) {
  const Check check = call.check("permute");
  const Array offsets = offsets_within(call, lengths, values, 1);
  return gather_bags(call, {permute, lengths.size(), check, {offsets, values.size()}},
                     call.context().allocate(lengths.dtype(), {permute.size()}), true, values,
                     weights, {permuted_lengths_sum, kWrongSum});
}

JaggedArrays permute_2d_sparse_data(Call& call, const View& permute, const View& lengths,
                                    const View& values, const std::optional<View>& weights,
                                    std::optional<int64_t> permuted_lengths_sum,
                                    std::optional<int64_t> stride) {
  const auto [batch, features, shape] = feature_lengths(permute, lengths, stride);
  Array picked = call.context().allocate(lengths.dtype(), shape);
  const Indices ids(permute);
  copy_rows(call, picked, lengths, batch, [=] __device__(int64_t row) { return Run{ids[row], 1}; });

  // A feature's bags move together, so only the offsets of features are needed.
  const Check check = call.check("permute");
  const Array offsets = offsets_within(call, lengths, values, std::max<int64_t>(batch, 1));
  return gather_bags(call, {permute, features, check, {offsets, values.size()}}, std::move(picked),
                     false, values, weights, {permuted_lengths_sum, kWrongSum});
}

JaggedArrays keyed_jagged_index_select_dim1(Call& call, const View& values, const View& lengths,
                                            const View& offsets, const View& indices,
                                            int64_t batch_size, const std::optional<View>& weights,
                                            std::optional<int64_t> selected_lengths_sum) {
  const int64_t keys = batch_size > 0 ? lengths.size() / batch_size : 0;
  if (keys == 0) check_ids(call, "indices", indices, batch_size);
  const Check id_check = call.check("indices");
  const Check offset_check = call.check("offsets");
  const Check length_check = call.check("lengths[{}] is {}, but offsets gives {}");
  const Pointers bags(offsets, values.size());
  const Indices given(lengths);
  for_each(call, bags.rows + 1, [=] __device__(int64_t at) {
    bags.verify_offset(offset_check, at);
    if (at == bags.rows || given[at] == bags.length(at)) return;
    refuse(length_check, at, at, given[at], bags.length(at));
  });
  Array picked = call.context().allocate(lengths.dtype(), {Shape{keys, indices.size()}.elements()});
  return gather_bags(
      call, {indices, batch_size, id_check, bags, keys}, std::move(picked), true, values, weights,
      {selected_lengths_sum, "selected_lengths_sum is {}, but the picked lengths add up to {}"});
}

Array permute_pooled_embs(Call& call, const View& pooled_embs, const View& offset_dim_list,
                          const View& permute_list) {
  const int64_t rows = pooled_embs.shape()[0];
  const int64_t columns = pooled_embs.shape()[1];
  const Pointers blocks(offset_dim_list, columns);
  check_pointers(call, "offset_dim_list", blocks);
  claim_slots(call, permute_list, "permute_list",
              "permute_list must be a permutation, but permute_list[{}] repeats {}");
  const Picks picks(permute_list, blocks.rows, call.check("permute_list"), blocks);
  const Placement placement = place(call, picks, std::nullopt, std::nullopt, {std::nullopt, ""});

  Array out = call.context().allocate(pooled_embs.dtype(), pooled_embs.shape());
  const Pointers placed(placement.ptr, columns);
  const auto* sources = placement.sources.data<int64_t>();
  const Divisor by_columns(columns);
  // What is copied as a row is one column of one row.
  copy_rows(call, out, pooled_embs, out.size() / rows / columns, [=] __device__(int64_t at) {
    if (placed.rows == 0) return Run{Run::kPadding, INT64_MAX};
    const auto column = static_cast<int64_t>(by_columns.divide(at).remainder);
    const int64_t block = placed.row_of(column);
    return Run{at + sources[block] - placed[block], placed[block + 1] - column};
  });
  return out;
}

Array invert_permute(Call& call, const View& permute) {
  const int64_t size = permute.size();
  const Array claimed = claim_slots(call, permute, "permute",
                                    "permute must be a permutation, but permute[{}] repeats {}");
  Array out = call.context().allocate(permute.dtype(), permute.shape());
  const auto* claims = claimed.data<int64_t>();
  const MutableIndices inverse(out);
  for_each(call, size, [=] __device__(int64_t id) {
    inverse.set(id, claims[id] == 0 ? 0 : size - claims[id]);
  });
  return out;
}

const Provides<sparsel::permute_1d_sparse_data, permute_1d_sparse_data> kPermute1dSparseData;
const Provides<sparsel::permute_2d_sparse_data, permute_2d_sparse_data> kPermute2dSparseData;
const Provides<sparsel::keyed_jagged_index_select_dim1, keyed_jagged_index_select_dim1>
    kKeyedJaggedIndexSelectDim1;
const Provides<sparsel::permute_pooled_embs, permute_pooled_embs> kPermutePooledEmbs;
const Provides<sparsel::invert_permute, invert_permute> kInvertPermute;

}  // namespace sparsel::gpu
