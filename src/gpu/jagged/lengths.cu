#include "gpu/jagged/lengths.h"

#include "gpu/loops/scan.h"
#include "ops/divisor.h"

namespace sparsel::gpu {

Array offsets_of(Call& call, const View& lengths, const LengthChecks& checks, int64_t stride) {
  const int64_t bags = lengths.size();
  Array out = allocate<int64_t>(call.context(), bags / stride + 1);
  auto* offsets = out.mutable_data<int64_t>();
  const Indices given(lengths);
  const Divisor by_stride(stride);
  scan<SaturatingPlus>(
      call, 1, bags + 1,
      [=] __device__(int64_t, int64_t at) -> int64_t {
        const int64_t length = at == 0 ? 0 : given[at - 1];
        if (length < 0) report(checks.negative, {Fault::kNegative, at - 1, length, 0});
        return length < 0 ? 0 : length;
      },
      [=] __device__(int64_t, int64_t at, int64_t total) {
        const Divisor::Result place = by_stride.divide(at);
        if (place.remainder == 0) offsets[place.quotient] = total;
        const SumRule& rule = checks.sum;
        if (at < bags || total == rule.bound || (total < rule.bound && !rule.is_exact)) return;
        refuse(total == INT64_MAX ? checks.overflow : rule.check, 0, total, rule.bound);
      });
  return out;
}

}  // namespace sparsel::gpu
