#include "sparsel/padding.h"

#include <array>
#include <limits>

#include "cpu/simd/elements.h"
#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"
#include "ops/jagged/padding.h"
#include "ops/visit.h"

namespace sparsel {
namespace {

int64_t check_levels(std::span<const View> offsets) {
  const int64_t levels = std::ssize(offsets);
  require(1 <= levels && levels <= kMaxJaggedLevels, Argument{"offsets"}, " must hold 1 to ",
          kMaxJaggedLevels, " levels, but holds ", levels);
  for (int level = 0; level < levels; ++level) {
    check_pointer_vector(item_name("offsets", level), offsets[level], kIndexDTypes);
  }
  return levels;
}

}  // namespace

uint64_t padding_pattern(double padding_value, DType dtype) {
  if (dtype == DType::kBool) return padding_value != 0 ? 0x0101010101010101 : 0;
  return visit_number(dtype, [&]<class T>(T element) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      const auto most = static_cast<double>(Limits::max());  // Rounds up for int64.
      require(Limits::min() <= padding_value && padding_value <= most, Argument{"padding_value"},
              " is ", std::to_string(padding_value), ", which does not fit ", dtype);
      element = padding_value == most ? Limits::max() : static_cast<T>(padding_value);
    } else {
      cpu::common::store<1>(&element, static_cast<Accumulator<T>>(padding_value));
    }
    std::array<T, 8 / sizeof(T)> elements;
    elements.fill(element);
    return cpu::common::bits_as<uint64_t>(elements);
  });
}

Array jagged_to_padded_dense(Context& context, const View& values, std::span<const View> offsets,
                             std::span<const int64_t> max_lengths, double padding_value) {
  return run_operator<jagged_to_padded_dense>(context, [&](auto kernel) {
    const int64_t levels = check_levels(offsets);
    require(std::ssize(max_lengths) == levels, Argument{"max_lengths"}, " must hold ", levels,
            " lengths, but holds ", std::ssize(max_lengths));
    for (const int64_t length : max_lengths) check_size("max_lengths", length);
    const Shape& shape = values.shape();
    require(shape.rank() == 1 ||
                (shape.rank() > 1 && values.size() == Shape{shape[0], shape[-1]}.elements()),
            Argument{"values"}, " must have shape [rows] or [rows, width], but has ", shape);
    return kernel(context, values, offsets, max_lengths, padding_value);
  });
}

Array dense_to_jagged(Context& context, const View& dense, std::span<const View> offsets,
                      std::optional<int64_t> total_rows) {
  return run_operator<dense_to_jagged>(context, [&](auto kernel) {
    const int64_t levels = check_levels(offsets);
    const int64_t batch = offsets[0].size() - 1;
    const int64_t inner = dense.shape().rank() - 1 - levels;
    require((inner == 0 || inner == 1) && dense.shape()[0] == batch, Argument{"dense"},
            " has shape ", dense.shape(), ", but offsets has a batch of ", batch, " and ", levels,
            " levels");
    require(total_rows.value_or(0) >= 0, Argument{"total_L"}, " must be >= 0, but is ",
            total_rows.value_or(0));
    return kernel(context, dense, offsets, total_rows);
  });
}

}  // namespace sparsel
