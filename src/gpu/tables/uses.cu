#include "gpu/tables/uses.h"

#include "gpu/loops/scan.h"

namespace sparsel::gpu {
namespace {

void check_shared_tables(Call& call, const Layout& layout) {
  const Check check = call.check(
      "features {} and {} share a table, but one gives it shape [{}, {}] and "
      "the other [{}, {}]");
  for_each(call, layout.count, [=] __device__(int64_t at) {
    const Feature& feature = layout.features[at];
    const Feature& owner = layout.features[feature.owner];
    if (!feature.has_ids || feature.width == 0) return;
    if (feature.rows == owner.rows && feature.width == owner.width) return;
    refuse(check, at, feature.owner, at, owner.rows, owner.width, feature.rows, feature.width);
  });
}

}  // namespace

GroupMemory group_uses(Call& call, const Layout& layout, int64_t table_elements, bool is_update) {
  check_shared_tables(call, layout);
  const int64_t entries = layout.offsets.entries;
  const RowMap map(call, layout.offsets);
  const RowFinder finder = map.finder();
  Scratch<Use> by_entry(call.context(), entries);
  Use* unsorted = by_entry.data();
  // Ids that name no row go after all others.
  Sorted sorted =
      sort_by(call, entries, bits_below(table_elements + 1), [=] __device__(int64_t entry) {
        const Bag bag = layout.bag_of(entry, finder);
        const Feature& feature = layout.features[bag.feature];
        const Feature& owner = layout.features[feature.owner];
        const int64_t id = layout.ids[entry];
        const bool counts = layout.accept(entry, bag.feature, feature.rows) && bag.place >= 0 &&
                            feature.has_ids && feature.width > 0 && feature.width == owner.width &&
                            id < owner.rows;
        const float weight = layout.weights != nullptr ? layout.weights[entry] : 1;
        unsorted[entry] = {bag.place, layout.factor(bag) * weight, counts ? feature.owner : -1};
        return counts ? feature.start + id * feature.width : table_elements;
      });

  const DType dtype = entries <= INT32_MAX ? DType::kInt32 : DType::kInt64;
  GroupMemory out{Scratch<Use>(call.context(), entries), std::move(sorted.keys),
                  call.context().allocate(dtype, {entries + 1}),
                  allocate<int64_t>(call.context(), 1)};
  Use* uses = out.uses.data();
  const Indices order(sorted.order);
  for_each(call, entries, [=] __device__(int64_t at) { uses[at] = unsorted[order[at]]; });

  const Indices keys(out.keys);
  const MutableIndices starts(out.starts);
  auto* count = out.count.mutable_data<int64_t>();
  const Check check = layout.id_check;
  scan<Plus<int64_t>>(
      call, 1, entries,
      [=] __device__(int64_t, int64_t at) -> int64_t {
        return at == 0 || keys[at] != keys[at - 1];
      },
      [=] __device__(int64_t, int64_t at, int64_t groups) {
        if (at == 0 || keys[at] != keys[at - 1]) starts.set(groups - 1, at);
        if (at + 1 < entries) return;
        starts.set(groups, entries);
        // Decided once, so that another stream's fault cannot stop an update half way.
        *count = is_update && has_pending_fault(check) ? 0 : groups;
      });
  return out;
}

}  // namespace sparsel::gpu
