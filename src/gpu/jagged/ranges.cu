#include "gpu/backend.h"
#include "gpu/elements.h"
#include "gpu/indices.h"

namespace sparsel::gpu {

Array offsets_range(Call& call, const View& offsets, int64_t range_size) {
  Array out = call.context().allocate(offsets.dtype(), {range_size});
  Pointers starts(offsets, range_size);
  const Check check = call.check("offsets");
  const Check first_check = call.check("offsets[0] must be 0, but is {}");
  for_each(call, offsets.size(), [=] __device__(int64_t at) {
    starts.verify_offset(check, at);
    if (at == 0 && starts.raw[0] != 0) refuse(first_check, 0, starts.raw[0]);
  });
  ++starts.rows;  // The last segment has no end, which a search never reads.
  const RowMap map(call, starts);
  const RowFinder finder = map.finder();
  const MutableIndices positions(out);
  for_each(call, range_size,
           [=] __device__(int64_t at) { positions.set(at, at - starts[finder.row_of(at)]); });
  return out;
}

Array expand_into_jagged_permute(Call& call, const View& permute, const View& input_offset,
                                 const View& output_offset, int64_t output_size) {
  const Check id_check = call.check("permute");
  const Check input_check = call.check("input_offset");
  const Check size_check = call.check("output_size is {}, but output_offset ends at {}");
  const Check output_check = call.check("output_offset");
  const Check room_check =
      call.check("output_offset gives segment {} a length of {}, which overflows from {}");
  const int64_t most = permute.dtype() == DType::kInt64 ? INT64_MAX : INT32_MAX;
  const Indices ids(permute);
  const Pointers inputs(input_offset, INT64_MAX);
  const Pointers outputs(output_offset, std::max<int64_t>(output_size, 0));
  const int64_t segments = permute.size();
  for_each(call, segments + 1, [=] __device__(int64_t at) {
    inputs.verify_offset(input_check, at);
    outputs.verify(output_check, at);
    if (at == segments) {
      if (outputs.raw[at] != output_size) refuse(size_check, 0, output_size, outputs.raw[at]);
    } else if (accept_id(id_check, at, ids[at], segments) && outputs.length(at) > 0 &&
               outputs.length(at) - 1 > most - inputs[ids[at]]) {
      refuse(room_check, at, at, outputs.length(at), inputs[ids[at]]);
    }
  });

  Array out = call.context().allocate(permute.dtype(), {outputs.entries});
  const RowMap map(call, outputs);
  const RowFinder finder = map.finder();
  const MutableIndices sources(out);
  for_each(call, out.size(), [=] __device__(int64_t at) {
    const int64_t segment = finder.row_of(at);
    const bool is_valid = segments > 0 && is_valid_id(ids[segment], segments);
    sources.set(at, is_valid ? add(inputs[ids[segment]], at - outputs[segment]) : 0);
  });
  return out;
}

void init_address_lookup(Call& call, const MutableView& address_lookups, const View& buffer_offsets,
                         const View& emb_sizes) {
  const Pointers tables(buffer_offsets, address_lookups.size());
  const Check offset_check = call.check("buffer_offsets");
  const Check size_check = call.check("emb_sizes");
  // Copies, as the arguments may share memory with what is written.
  Array copied_offsets = allocate<int64_t>(call.context(), tables.rows + 1);
  Scratch<int64_t> copied_sizes(call.context(), tables.rows);
  auto* offsets = copied_offsets.mutable_data<int64_t>();
  int64_t* sizes = copied_sizes.data();
  const Indices given_sizes(emb_sizes);
  for_each(call, tables.rows + 1, [=] __device__(int64_t at) {
    tables.verify_offset(offset_check, at);
    offsets[at] = tables[at];
    if (at == tables.rows) return;
    sizes[at] = given_sizes[at];
    if (sizes[at] < 0) report(size_check, {Fault::kNegative, at, sizes[at], 0});
  });

  const Pointers copied(copied_offsets, tables.entries);
  auto* slots = address_lookups.mutable_data<int64_t>();
  for_each(call, tables.entries, [=] __device__(int64_t at) {
    if (at < offsets[0] || at >= offsets[tables.rows] || has_pending_fault(size_check)) return;
    const int64_t table = copied.row_of(at);
    const int64_t row = at - offsets[table];
    slots[at] = row < sizes[table] ? row : 0;
  });
}

const Provides<sparsel::offsets_range, offsets_range> kOffsetsRange;
const Provides<sparsel::expand_into_jagged_permute, expand_into_jagged_permute>
    kExpandIntoJaggedPermute;
const Provides<sparsel::init_address_lookup, init_address_lookup> kInitAddressLookup;

}  // namespace sparsel::gpu
