// How every back end reads the lengths of permute_2d_sparse_data.
#pragma once

#include <optional>

#include "sparsel/array.h"

namespace sparsel {

struct FeatureLengths {
  int64_t batch;
  int64_t features;  // Flat lengths with a stride of 0 fit any number.
  Shape permuted;
};

inline FeatureLengths feature_lengths(const View& permute, const View& lengths,
                                      std::optional<int64_t> stride) {
  const int64_t batch = stride ? *stride : lengths.shape()[1];
  const Shape permuted{permute.size(), batch};
  if (!stride) return {batch, lengths.shape()[0], permuted};
  return {batch, batch > 0 ? lengths.size() / batch : INT64_MAX, Shape{permuted.elements()}};
}

}  // namespace sparsel
