// The alternative to grouping: adding each entry's row straight into the result. Sorting an entry
// takes about 10 ns, several times as long as adding a narrow row does.
#pragma once

#include "cpu/loops/grouping.h"

namespace sparsel::cpu {

/// Half types would be rounded with every entry, and wider rows gain more from using every thread.
/// It depends on nothing that would make results differ between thread counts.
inline bool scatter_suits(DType dtype, int64_t width) {
  return (dtype == DType::kFloat32 || dtype == DType::kFloat64) && width > 0 && width < 32;
}

/// Asks for dots[e] = dot(matrix[ids[e], :], partner[keys[e], :]) in the same pass.
struct Dots {
  const void* partner = nullptr;
  void* dots = nullptr;
};

/// out[keys[e], :] += weights[e] * matrix[ids[e], :], for a result of keys.bound rows. Keys are
/// dropped only where there are neither weights nor dots.
Array scatter(Context& context, int64_t entries, const IdColumn& keys, const IdColumn& ids,
              const std::optional<View>& weights, const View& matrix, Dots dots = {});

}  // namespace sparsel::cpu
