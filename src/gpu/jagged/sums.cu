#include "gpu/backend.h"
#include "gpu/graph/spmm.h"
#include "gpu/indices.h"
#include "gpu/loops/row_copy.h"
#include "gpu/loops/scan.h"
#include "ops/visit.h"

namespace sparsel::gpu {
namespace {

/// Reports an integer `total`, reached by adding numbers[at], that has wrapped or does not fit T.
template <class T>
SPARSEL_DEVICE void check_total(const Check& check, const T* numbers, int64_t at,
                                Accumulator<T> total) {
  if constexpr (std::is_integral_v<T>) {
    const int64_t term = numbers[at];  // NOLINT(bugprone-signed-char-misuse): a number
    const bool has_wrapped = ((subtract(total, term) ^ total) & (term ^ total)) < 0;
    if (has_wrapped || total != static_cast<T>(total)) refuse(check, at, at, term);
  }
}

/// Each row of `out` starts with `zeros` zeros, 0 or 1.
template <class T>
void sum_along_rows(Call& call, const View& in, int64_t rows, int64_t zeros, Array& out) {
  const T* numbers = in.data<T>();
  T* sums = out.mutable_data<T>();
  const int64_t in_width = in.size() / rows;
  const int64_t width = out.size() / rows;
  const Check check =
      std::is_integral_v<T>
          ? call.check("t_in[{}] is {}, which makes the running sum overflow its dtype")
          : Check{};
  scan<Plus<Accumulator<T>>>(
      call, rows, width,
      [=] __device__(int64_t row, int64_t at) -> Accumulator<T> {
        return at < zeros ? 0 : widen(numbers[row * in_width + at - zeros]);
      },
      [=] __device__(int64_t row, int64_t at, Accumulator<T> total) {
        sums[row * width + at] = narrow<T>(total);
        if (at >= zeros) check_total(check, numbers, row * in_width + at - zeros, total);
      });
}

/// Sums the high halves of int64 values, or the whole of narrower ones, where nothing can wrap. A
/// true sum exceeds that only by the carry from the low halves.
template <class T>
void check_sums(Call& call, const View& ptr, const View& values, const View& sums) {
  constexpr int kLowBits = sizeof(T) == 8 ? 32 : 0;
  Array highs = allocate<int64_t>(call.context(), values.size());
  auto* high = highs.mutable_data<int64_t>();
  const T* numbers = values.data<T>();
  for_each(call, values.size(), [=] __device__(int64_t at) { high[at] = numbers[at] >> kLowBits; });
  const Array high_sums = sum_runs(call, ptr, std::nullopt, highs, sums.shape());
  const Check check = call.check("the sum of segment {} overflows the dtype of values");
  const auto* exact = high_sums.data<int64_t>() + 1;
  const T* wrapped = sums.data<T>() + 1;
  for_each(call, sums.size() - 2, [=] __device__(int64_t at) {
    const int64_t carry = subtract<int64_t>(wrapped[at] >> kLowBits, exact[at]);
    if (carry >> kLowBits != 0) refuse(check, at, at);
  });
}

}  // namespace

Array cumsum(Call& call, const View& t_in, Scan kind) {
  const Shape& shape = t_in.shape();
  const bool is_matrix = kind == Scan::kComplete && shape.rank() == 2;
  Array out = call.context().allocate(t_in.dtype(), is_matrix ? Shape{shape[0], shape[1] + 1}
                                                    : kind == Scan::kComplete ? Shape{shape[0] + 1}
                                                                              : shape);
  if (out.size() == 0) return out;
  visit_number(t_in.dtype(), [&]<class T>(T) {
    sum_along_rows<T>(call, t_in, is_matrix ? shape[0] : 1, kind == Scan::kInclusive ? 0 : 1, out);
  });
  return out;
}

// Gather-and-reduce wants pointers that span all values, so a segment is added at either end.
Array segment_sum_csr(Call& call, int64_t batch_size, const View& csr_seg, const View& values) {
  const int64_t size = values.size();
  const Pointers offsets(csr_seg, batch_size > 0 ? size / batch_size : INT64_MAX);
  const Check check = call.check("csr_seg");
  Array spanning = allocate<int64_t>(call.context(), offsets.rows + 3);
  auto* ptr = spanning.mutable_data<int64_t>();
  for_each(call, offsets.rows + 1, [=] __device__(int64_t at) {
    offsets.verify_offset(check, at);
    ptr[at + 1] = offsets[at] * batch_size;
    if (at > 0) return;
    ptr[0] = 0;
    ptr[offsets.rows + 2] = size;
  });
  const Array sums = sum_runs(call, spanning, std::nullopt, values, {offsets.rows + 2});
  visit_number(values.dtype(), [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) check_sums<T>(call, spanning, values, sums);
  });
  Array out = call.context().allocate(values.dtype(), {offsets.rows});
  copy_rows(call, out, sums, 1, [] __device__(int64_t row) { return Run{row + 1, INT64_MAX}; });
  return out;
}

const Provides<sparsel::cumsum, cumsum> kCumsum;
const Provides<sparsel::segment_sum_csr, segment_sum_csr> kSegmentSumCsr;

}  // namespace sparsel::gpu
