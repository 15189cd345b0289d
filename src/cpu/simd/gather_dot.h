// The dot product of two table rows for each entry.
#pragma once

#include "cpu/simd/stage.h"
#include "cpu/simd_kernels.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// Needs width >= Lanes: the last vector steps back, and the lanes that it repeats are dropped.
/// Common widths are compiled in as `Width`, which unrolls the loops.
template <class T, int Lanes, int Width = 0>
void gather_dot(const DotBatch& given) {
  const DotBatch batch = given;
  using Scalar = Accumulator<T>;
  using V = Vector<Scalar, Lanes>;
  constexpr int64_t kStep = int64_t{2} * Lanes;
  const int64_t width = Width > 0 ? Width : batch.right.width;
  const int64_t row_bytes = width * int64_t{sizeof(T)};
  // Past the first lines, the processor's own prefetcher has found the row.
  const int64_t prefetched_bytes = row_bytes < 512 ? row_bytes : 512;

  const auto is_new = lane_numbers<Scalar, Lanes>() >= static_cast<Scalar>(Lanes - width % Lanes);

  IdStage stage;
  const int64_t* right_ids =
      stage.view(batch.right_ids, batch.first_entry, batch.entries, batch.all_entries);
  const int64_t* ids_ahead = right_ids + lookahead<T>(width);
  Scalar dots[kBlock];
  for (int entry = 0; entry < batch.entries; ++entry) dots[entry] = 0;

  for (int64_t matrix = 0; matrix < batch.batches; ++matrix) {
    const T* lefts = static_cast<const T*>(batch.left.data) + matrix * batch.left.rows * width;
    const T* rights = static_cast<const T*>(batch.right.data) + matrix * batch.right.rows * width;
    for (int entry = 0; entry < batch.entries; ++entry) {
      const uintptr_t ahead = address_of_row(rights, ids_ahead[entry], width);
      _Pragma("GCC unroll 8") for (int64_t byte = 0; byte < prefetched_bytes; byte += kCacheLine)
          prefetch<1>(ahead + byte);

      const T* left = lefts + batch.left_ids[entry] * width;
      const int64_t id = right_ids[entry];  // It may differ from the one that was checked.
      const T* right = rights + (is_row(id, batch.right.rows) ? id : 0) * width;
      const auto product = [&](int64_t at) __attribute__((always_inline)) {
        return load<Lanes>(left + at) * load<Lanes>(right + at);
      };
      V even{};
      V odd{};
      int64_t at = 0;
      _Pragma("GCC unroll 8") for (; at + kStep <= width; at += kStep) {
        even += product(at);
        odd += product(at + Lanes);
      }
      if (at + Lanes <= width) even += product(at);
      if (width % Lanes != 0) odd += is_new ? product(width - Lanes) : V{};
      dots[entry] += sum_lanes<Scalar, Lanes>(even + odd);
    }
  }
  for (int entry = 0; entry < batch.entries; ++entry) {
    store<1>(static_cast<T*>(batch.out) + entry, dots[entry]);
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA
