#include "sparsel/ranges.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {

Array offsets_range(Context& context, const View& offsets, int64_t range_size) {
  return run_operator<offsets_range>(context, [&](auto kernel) {
    check_vector("offsets", offsets, kIndexDTypes);
    check_size("range_size", range_size);
    check_countable("offsets", offsets.dtype(), range_size);
    if (range_size == 0) return context.allocate(offsets.dtype(), {0});
    require(offsets.size() > 0, Argument{"range_size"}, " is ", range_size,
            ", but offsets is empty");
    return kernel(context, offsets, range_size);
  });
}

Array expand_into_jagged_permute(Context& context, const View& permute, const View& input_offset,
                                 const View& output_offset, int64_t output_size) {
  return run_operator<expand_into_jagged_permute>(context, [&](auto kernel) {
    check_vector("permute", permute, kIndexDTypes);
    const auto check = [&](std::string_view name, const View& offsets) {
      check_dtype(name, offsets, std::array{permute.dtype()});
      check_shape(name, offsets, {permute.size() + 1});
    };
    check("input_offset", input_offset);
    check("output_offset", output_offset);
    return kernel(context, permute, input_offset, output_offset, output_size);
  });
}

void init_address_lookup(Context& context, const MutableView& address_lookups,
                         const View& buffer_offsets, const View& emb_sizes) {
  run_operator<init_address_lookup>(context, [&](auto kernel) {
    check_vector("address_lookups", address_lookups);
    check_vector("emb_sizes", emb_sizes, kIndexDTypes);
    check_vector("buffer_offsets", buffer_offsets, kIndexDTypes);
    if (buffer_offsets.size() == 0 && emb_sizes.size() == 0) return;
    check_shape("buffer_offsets", buffer_offsets, {emb_sizes.size() + 1});
    kernel(context, address_lookups, buffer_offsets, emb_sizes);
  });
}

}  // namespace sparsel
