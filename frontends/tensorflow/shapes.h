// What a shape function reads and writes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

struct TF_ShapeInferenceContext;

namespace sparsel::tf {

inline constexpr int64_t kUnknown = -1;

/// Each may be kUnknown.
using Sizes = std::vector<int64_t>;

/// What is known of a size that two inputs share. Throws if they differ.
int64_t agreed(const char* what, int64_t size, int64_t other);

/// A shape function refuses shapes by throwing. The kernel must check them again, as they may be
/// unknown until then.
class Shapes {
 public:
  explicit Shapes(TF_ShapeInferenceContext* context) : context_(context) {}

  int inputs() const;
  /// Nothing if even the rank is unknown.
  std::optional<Sizes> input(int index) const;
  /// Throws if the input is known to have another rank.
  Sizes input(int index, int rank) const;
  std::vector<int64_t> integers(const char* attribute) const;

  /// An output that is not set has an unknown shape.
  void set(int output, const Sizes& sizes);
  void set_like(int output, int input);

 private:
  TF_ShapeInferenceContext* context_;
};

}  // namespace sparsel::tf
