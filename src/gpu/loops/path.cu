#include "gpu/loops/path.h"

namespace sparsel::gpu {
namespace {

constexpr int kSteps = PathWord::kSteps;

/// Each row writes the words that start within it, and one more row those past the end. Bad
/// pointers may give a word several writers, but never none.
SPARSEL_KERNEL(kBlockThreads)
void write_words(Pointers pointers, Check check, int lanes, int64_t count, PathWord* words) {
  device::follow_previous_kernel();
  const auto start_of = [&](int64_t row) { return row == 0 ? 0 : pointers[row] + row; };
  const auto word_from = [](int64_t step) { return (step + kSteps - 1) / kSteps; };
  const int64_t row = thread_index();
  int64_t first = 0;
  int64_t last = -1;
  if (row <= pointers.rows) {
    first = word_from(start_of(row));
    last = (row < pointers.rows ? word_from(start_of(row + 1)) : count) - 1;
    if (check.record != nullptr) pointers.verify(check, row);
  }

  // Rows can end only in the last of these words.
  if (first <= last) {
    uint32_t row_ends = 0;
    for (int64_t next = row + 1; next <= pointers.rows && next <= row + kSteps; ++next) {
      const int64_t step = start_of(next) - 1 - last * kSteps;
      if (!is_valid_id(step, kSteps)) break;
      row_ends |= 1U << step;
    }
    words[last] = {row, row_ends};
  }

  // The warp shares the others, if they are many.
  const bool is_long = last - first > lanes;
  for (int64_t word = first; !is_long && word < last; ++word) words[word] = {row, 0};
  const int lane = threadIdx.x & (lanes - 1);
  for (uint64_t waiting = device::ballot(is_long); waiting != 0; waiting &= waiting - 1) {
    const int owner = device::lowest_bit(waiting);
    const int64_t end = device::shuffle(last, owner, lanes);
    for (int64_t word = device::shuffle(first, owner, lanes) + lane; word < end; word += lanes) {
      words[word] = {row - lane + owner, 0};
    }
  }
}

}  // namespace

Scratch<PathWord> map_path(Call& call, const Pointers& pointers, const Check& check,
                           int64_t steps) {
  const int64_t count = steps / kSteps + 1;
  Scratch<PathWord> words(call.context(), count);
  Grid grid = grid_for(pointers.rows + 1);
  grid.early = true;
  launch<write_words>(call.stream(), grid, pointers, check, warp_lanes(), count, words.data());
  return words;
}

}  // namespace sparsel::gpu
