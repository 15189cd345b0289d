#include "comparison.h"
#include "sparsel/neighbors.h"

namespace sparsel::test {

void compare_neighbor_operators(Comparison& comparison) {
  const Ids lengths{3, 0, comparison.is_large() ? 5000 : 270, 1};
  const Ids ptr = offsets_of(lengths);
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const Data x = whole_numbers(dtype, {ptr.back(), 3});
    const Data y = whole_numbers(dtype, {9, 3}, 1);
    for (const Search& search : {Search{5}, Search{40, 2, true, true}}) {
      comparison.run_and_abuse(joined("find_neighbors, ", dtype, ", ", search.k), [&](Side& side) {
        const Clouds known{side(x), side(ptr)};
        side.keep(find_neighbors(side, known, {side(y), side(Ids{0, 2, 3, 9})}, search));
      });
    }
    comparison.run(joined("farthest_points, ", dtype), [&](Side& side) {
      const Clouds clouds{side(x), side(ptr)};
      const View counts = side(Ids{5, 0, 9, 1});
      side.keep(farthest_points(side, clouds, counts, side(Ids{2, 0, 260, 0})));
    });
  }
}

}  // namespace sparsel::test
