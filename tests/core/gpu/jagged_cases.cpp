#include <numeric>

#include "comparison.h"
#include "ops/jagged/bounds.h"

namespace sparsel::test {
namespace {

Ids lengths_of(const Pattern& bags) {
  Ids lengths(bags.m());
  for (const int64_t bag : bags.row) ++lengths[bag];
  return lengths;
}

Ids reversed(int64_t count) {
  Ids ids(count);
  std::iota(ids.rbegin(), ids.rend(), 0);
  return ids;
}

void compare_sums_and_ranges(Comparison& comparison, const Pattern& bags, DType index_type) {
  const Ids lengths = lengths_of(bags);
  const Data offsets(bags.rowptr, index_type);
  const auto named = [&](const char* name) { return joined(name, ", ", index_type); };
  comparison.run(named("cumsum"), bags, [&](Side& side) {
    const Data numbers = whole_numbers(index_type, {bags.entries()});
    side.keep(cumsum(side, side(numbers), Scan::kInclusive));
    side.keep(cumsum(side, side(whole_numbers(DType::kFloat32, numbers.shape)), Scan::kExclusive));
    side.keep(cumsum(side, side(whole_numbers(DType::kInt16, {3, bags.m()})), Scan::kComplete));
  });
  comparison.run(named("segment_sum_csr"), bags, [&](Side& side) {
    const View values = side(whole_numbers(DType::kFloat32, {2 * bags.entries()}));
    side.keep(segment_sum_csr(side, 2, side(offsets), values));
  });
  comparison.run(named("offsets_range"), bags, [&](Side& side) {
    const Data starts({bags.rowptr.begin(), bags.rowptr.end() - 1}, index_type);
    side.keep(offsets_range(side, side(starts), bags.entries()));
  });
  comparison.run(named("expand_into_jagged_permute"), bags, [&](Side& side) {
    const View permute = side(Data(reversed(bags.m()), index_type));
    const View after = side(Data(offsets_of({lengths.rbegin(), lengths.rend()}), index_type));
    side.keep(expand_into_jagged_permute(side, permute, side(offsets), after, bags.entries()));
  });
  comparison.run(named("init_address_lookup"), bags, [&](Side& side) {
    Ids sizes = lengths;
    for (int64_t& size : sizes) size /= 2;
    init_address_lookup(side, side(bags.col), side(offsets), side(Data(sizes, index_type)));
  });
}

void compare_permutes(Comparison& comparison, const Pattern& bags, DType index_type) {
  const int64_t batch = bags.m() / 2;
  const Data lengths(lengths_of(bags), index_type);
  const Data values(bags.col, index_type);
  const Data weights = whole_numbers(DType::kFloat32, {bags.entries()});
  const auto named = [&](const char* name) { return joined(name, ", ", index_type); };
  comparison.run(named("permute_1d_sparse_data"), bags, [&](Side& side) {
    const View permute = side(Data(random_ids(bags.m(), bags.m()), index_type));
    side.keep(permute_1d_sparse_data(side, permute, side(lengths), side(values), side(weights)));
  });
  comparison.run(named("permute_2d_sparse_data with a total"), bags, [&](Side& side) {
    const View permute = side(Data(Ids{1, 0}, index_type));
    side.keep(permute_2d_sparse_data(side, permute, side(lengths.reshaped({2, batch})),
                                     side(values), side(weights), bags.entries()));
  });
  comparison.run(named("keyed_jagged_index_select_dim1"), bags, [&](Side& side) {
    const View offsets = side(Data(bags.rowptr, index_type));
    const View picked = side(Data(random_ids(batch, batch), index_type));
    side.keep(keyed_jagged_index_select_dim1(side, side(values), side(lengths), offsets, picked,
                                             batch, side(weights)));
  });
  comparison.run(named("permute_pooled_embs"), bags, [&](Side& side) {
    const View pooled = side(whole_numbers(DType::kFloat16, {3, bags.entries()}));
    const View offsets = side(Data(bags.rowptr, index_type));
    side.keep(
        permute_pooled_embs(side, pooled, offsets, side(Data(reversed(bags.m()), index_type))));
  });
  comparison.run(named("invert_permute"), bags, [&](Side& side) {
    side.keep(invert_permute(side, side(Data(reversed(bags.entries()), index_type))));
  });
}

void compare_ids(Comparison& comparison, const Pattern& bags, DType index_type) {
  const Data ids(bags.col, index_type);
  const auto named = [&](const char* name) { return joined(name, ", ", index_type); };
  for (const bool uneven : {false, true}) {
    comparison.run(named(uneven ? "bucketize at boundaries" : "bucketize"), bags, [&](Side& side) {
      const Features features{side(Data(lengths_of(bags), index_type)), side(ids),
                              side(whole_numbers(DType::kFloat32, ids.shape))};
      Sharding sharding{side(Data(Ids{2, 5}, index_type)), 3};
      if (uneven) sharding.block_bucketize_pos.assign(2, side(Data(Ids{0, 1, 4, 9}, index_type)));
      const Buckets out = block_bucketize_sparse_features(side, features, sharding, true, true);
      side.keep(out.lengths, out.indices, out.weights, out.positions, out.slots);
    });
  }
  const Data offsets(bags.rowptr, index_type);
  comparison.run(named("bounds_check_indices"), bags, [&](Side& side) {
    bounds_check_indices(side, side(Ids{bags.n, bags.n}), side(ids), side(offsets), false);
  });
  comparison.run(named("bounds_check_indices with repair"), bags, [&](Side& side) {
    const BoundsFaults faults =
        bounds_check_indices(side, side(Ids{bags.n, 1}), side(ids), side(offsets), true);
    side(Ids{faults.count});
    side(Data({faults.first.begin(), faults.first.end()}, DType::kUInt8));
  });
  comparison.run(named("repair_bounds"), bags, [&](Side& side) {
    repair_bounds(side, side(Ids{bags.n, 1}), side(ids), side(offsets), {}, side(Ids{7, 7}));
  });
}

void pad_and_unpad(Side& side, const std::vector<Data>& levels, const Ids& max_lengths,
                   const Data& values) {
  std::vector<View> offsets;
  offsets.reserve(levels.size());
  for (const Data& level : levels) offsets.push_back(side(level));
  const Array dense = jagged_to_padded_dense(side, side(values), offsets, max_lengths, 5);
  side.keep(dense);
  side.keep(dense_to_jagged(side, dense, offsets, values.shape[0]));
  side.keep(dense_to_jagged(side, dense, offsets));
}

void compare_padding(Comparison& comparison, const Pattern& bags, DType index_type) {
  const Data offsets(bags.rowptr, index_type);
  const Data values = whole_numbers(DType::kFloat32, {bags.entries(), 4});
  comparison.run(joined("padding, ", index_type), bags,
                 [&](Side& side) { pad_and_unpad(side, {offsets}, {6}, values); });
  comparison.run(joined("padding of two levels, ", index_type), bags, [&](Side& side) {
    const Data outer(Ids{0, bags.m() / 3, bags.m()}, index_type);
    pad_and_unpad(side, {outer, offsets}, {5, 3}, values);
  });
}

}  // namespace

void compare_jagged_operators(Comparison& comparison) {
  for (const Pattern& bags : comparison.patterns()) {
    for (const DType index_type : kIndexTypes) {
      compare_sums_and_ranges(comparison, bags, index_type);
      compare_permutes(comparison, bags, index_type);
      compare_ids(comparison, bags, index_type);
      compare_padding(comparison, bags, index_type);
    }
  }
  const Pattern bags = Comparison::ordinary();
  for (const DType dtype : {DType::kUInt8, DType::kBFloat16, DType::kFloat64}) {
    for (const int64_t width : {0, 1, 3, 16, 67}) {
      comparison.run(joined("padding, ", dtype, ", width ", width), [&](Side& side) {
        pad_and_unpad(side, {bags.rowptr}, {4}, whole_numbers(dtype, {bags.entries(), width}));
      });
    }
  }
}

}  // namespace sparsel::test
