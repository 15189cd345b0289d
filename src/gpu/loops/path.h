// A CSR matrix as one path of equal steps: each row's entries, then one step that ends the row.
//
//   rowptr [0, 2, 2, 3]  ->  entry 0, entry 1, end, end, entry 2, end
//
// Equal stretches of the path are equal amounts of work, however uneven the rows are.
#pragma once

#include "gpu/indices.h"

namespace sparsel::gpu {

struct Place {
  /// How many rows have ended before this step. Unless it ends one, its entry is step - row.
  int64_t row;
  bool ends_row;
};

/// Describes kSteps steps.
struct alignas(16) PathWord {
  static constexpr int kSteps = 32;

  SPARSEL_DEVICE Place place(int step) const {
    return {first_row + device::count_bits(row_ends & ((1U << step) - 1)),
            (row_ends >> step & 1) != 0};
  }

  int64_t first_row;
  uint32_t row_ends;
};

/// Maps steps 0 to `steps`, a multiple of PathWord::kSteps, and checks the pointers unless
/// `check` is empty. If they are bad, the words may disagree, but each first_row is in [0, rows].
Scratch<PathWord> map_path(Call& call, const Pointers& pointers, const Check& check, int64_t steps);

}  // namespace sparsel::gpu
