#include "gpu/indices.h"

namespace sparsel::gpu {
namespace {

std::optional<Array> first_rows_of_tiles(Call& call, const Pointers& pointers) {
  constexpr int64_t kFewRows = 256;  // Searching them all is quicker than another kernel.
  if (pointers.rows <= kFewRows) return std::nullopt;
  Array out = allocate<int64_t>(call.context(), (pointers.entries >> RowFinder::kTileBits) + 2);
  auto* rows = out.mutable_data<int64_t>();
  for_each(call, out.size(), [=] __device__(int64_t tile) {
    rows[tile] = pointers.row_of(tile << RowFinder::kTileBits);
  });
  return out;
}

}  // namespace

void check_ids(Call& call, const char* name, const View& ids, int64_t bound) {
  const Check check = call.check(name);
  const Indices indices(ids);
  for_each(call, ids.size(),
           [=] __device__(int64_t at) { accept_id(check, at, indices[at], bound); });
}

void check_pointers(Call& call, const char* name, const Pointers& pointers) {
  const Check check = call.check(name);
  for_each(call, pointers.rows + 1, [=] __device__(int64_t at) { pointers.verify(check, at); });
}

void check_offsets(Call& call, const char* name, const Pointers& offsets) {
  const Check check = call.check(name);
  for_each(call, offsets.rows + 1,
           [=] __device__(int64_t at) { offsets.verify_offset(check, at); });
}

RowMap::RowMap(Call& call, const Pointers& pointers)
    : pointers_(pointers), first_rows_(first_rows_of_tiles(call, pointers)) {}

Array expand_rows(Call& call, const Pointers& pointers, DType dtype) {
  Array out = call.context().allocate(dtype, {pointers.entries});
  const MutableIndices rows(out);
  for_each(call, pointers.entries,
           [=] __device__(int64_t entry) { rows.set(entry, pointers.row_of(entry)); });
  return out;
}

Array find_starts(Call& call, const View& ids, int64_t size) {
  Array out = allocate<int64_t>(call.context(), size + 1);
  auto* starts = out.mutable_data<int64_t>();
  const Indices sorted(ids);
  const int64_t count = ids.size();
  for_each(call, size + 1, [=] __device__(int64_t id) {
    starts[id] = partition_point(0, count, [&](int64_t at) { return sorted[at] < id; });
  });
  return out;
}

}  // namespace sparsel::gpu
