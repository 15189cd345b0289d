#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/jagged/offset_block.h"
#include "cpu/jagged/segment_writer.h"
#include "cpu/parallel.h"
#include "ops/errors.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

/// Counts up from first_of(i, its length) in each segment between the checked `offsets`.
template <class T, class First>
void count_in_segments(Context& context, const View& offsets, const MutableView& out,
                       const First& first_of) {
  const int64_t segments = offsets.size() - 1;
  const int64_t grain = segments_per_task(segments, Bytes(out).size);
  parallel_ranges(context, segments, grain, [&](int64_t begin, int64_t end) {
    const First local_first_of = first_of;
    for (; begin < end; begin += kBlock) {
      const int64_t stop = std::min<int64_t>(begin + kBlock, end);
      const OffsetBlock ptr(offsets.data<T>(), begin, stop, out.size());
      if (ptr.is_one_hot()) {
        T* firsts = out.mutable_data<T>() + ptr[begin];
        for (int64_t at = begin; at < stop; ++at) firsts[at - begin] = local_first_of(at, 1);
        continue;
      }
      SegmentWriter writer(out, ptr[begin] * sizeof(T), ptr[stop] * sizeof(T), stop - begin);
      for (int64_t at = begin; at < stop; ++at) {
        const T length = ptr[at + 1] - ptr[at];
        writer.count_up<std::make_unsigned_t<T>>(local_first_of(at, length), length);
      }
    }
  });
}

[[noreturn, gnu::noinline]] void explain_long_segment(int64_t at, int64_t length, int64_t first) {
  fail("output_offset gives segment ", at, " a length of ", length, ", which overflows from ",
       first);
}

}  // namespace

Array offsets_range(Context& context, const View& offsets, int64_t range_size) {
  Array out = context.allocate(offsets.dtype(), {range_size});
  with_checked_offsets(context, "offsets", offsets, range_size, [&] {
    const int64_t last = confined(Indices(offsets)[offsets.size() - 1], range_size + 1);
    require(Indices(offsets)[0] == 0, Argument{"offsets"}, "[0] must be 0, but is ",
            Indices(offsets)[0]);
    visit_index(offsets.dtype(), [&]<class T>(T) {
      count_in_segments<T>(context, offsets, out, [](int64_t, T) { return 0; });
      SegmentWriter(out, last * sizeof(T), range_size * sizeof(T))
          .count_up<std::make_unsigned_t<T>>(0, range_size - last);
    });
  });
  return out;
}

Array expand_into_jagged_permute(Context& context, const View& permute, const View& input_offset,
                                 const View& output_offset, int64_t output_size) {
  check_ids(context, "permute", permute, permute.size());
  check_offsets(context, "input_offset", input_offset, kNoLimit);
  const int64_t last = Indices(output_offset)[permute.size()];
  require(output_size == last, Argument{"output_size"}, " is ", output_size,
          ", but output_offset ends at ", last);
  check_pointers(context, "output_offset", output_offset, output_size);
  Array out = context.allocate(permute.dtype(), {output_size});
  visit_index(permute.dtype(), [&]<class T>(T) {
    const auto first_of = [ids = permute.data<T>(), inputs = input_offset.data<T>(),
                           size = permute.size()](int64_t at, T length) {
      const T first = std::max<T>(inputs[confined(ids[at], size)], 0);
      if (length - 1 > std::numeric_limits<T>::max() - first) {
        explain_long_segment(at, length, first);
      }
      return first;
    };
    count_in_segments<T>(context, output_offset, out, first_of);
  });
  return out;
}

void init_address_lookup(Context& context, const MutableView& address_lookups,
                         const View& buffer_offsets, const View& emb_sizes) {
  // Copies, as the arguments may share memory with what is written.
  const std::vector<int64_t> offsets = to_vector(buffer_offsets);
  check_offsets(context, "buffer_offsets", offsets, address_lookups.size());
  const std::vector<int64_t> sizes = checked_sizes("emb_sizes", emb_sizes);
  auto* slots = address_lookups.mutable_data<int64_t>();
  parallel_ranges(context, offsets.back() - offsets[0], 2 * kGrain,
                  [&](int64_t begin, int64_t end) {
                    for_each_run(Indices(offsets), offsets[0] + begin, offsets[0] + end,
                                 [&](int64_t table, int64_t first, int64_t last) {
                                   const int64_t row = first - offsets[table];
                                   const int64_t used =
                                       std::clamp<int64_t>(sizes[table] - row, 0, last - first);
                                   std::iota(slots + first, slots + first + used, row);
                                   std::fill(slots + first + used, slots + last, 0);
                                 });
                  });
}

const Provides<sparsel::offsets_range, offsets_range> kOffsetsRange;
const Provides<sparsel::expand_into_jagged_permute, expand_into_jagged_permute>
    kExpandIntoJaggedPermute;
const Provides<sparsel::init_address_lookup, init_address_lookup> kInitAddressLookup;

}  // namespace sparsel::cpu
