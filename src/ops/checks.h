// Checks of dtypes and shapes. Back ends check the ids themselves, as they read them.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "sparsel/sparse.h"

namespace sparsel {

using DTypes = std::span<const DType>;

inline constexpr std::array kInt64{DType::kInt64};
inline constexpr std::array kOnlyFloat32{DType::kFloat32};
inline constexpr std::array kIndexDTypes{DType::kInt32, DType::kInt64};
inline constexpr std::array kFloatDTypes{DType::kFloat16, DType::kBFloat16, DType::kFloat32,
                                         DType::kFloat64};
inline constexpr std::array kWideFloatDTypes{DType::kFloat32, DType::kFloat64};
inline constexpr std::array kNumberDTypes{DType::kFloat16, DType::kBFloat16, DType::kFloat32,
                                          DType::kFloat64, DType::kUInt8,    DType::kInt8,
                                          DType::kInt16,   DType::kInt32,    DType::kInt64};

void check_size(std::string_view name, int64_t size);
/// For a size that will be given size + 1 pointers.
void check_pointer_count(std::string_view name, int64_t size);
/// For a number of `things` that a kernel counts in int32.
void check_count(std::string_view things, int64_t count);
void check_dtype(std::string_view name, const View& view, DTypes allowed);
SPARSEL_EXPORT void check_rank(std::string_view name, const View& view, int rank);
void check_shape(std::string_view name, const View& view, const Shape& shape);
void check_vector(std::string_view name, const View& view, DTypes allowed = kInt64);
void check_pointer_vector(std::string_view name, const View& ptr, DTypes allowed = kInt64);
void check_vector_or_matrix(std::string_view name, const View& view);
/// That `name`, of an index dtype, can hold the numbers below `count`.
void check_countable(std::string_view name, DType dtype, int64_t count);
/// That the `bags` of `name` can be shared equally among the `features` of `owner`.
void check_shares(std::string_view name, int64_t bags, std::string_view owner, int64_t features);
void check_csr(const Csr& matrix, DTypes allowed = kInt64);
void check_coo(const Coo& entries);
void check_carry(const Carry& carry, int64_t entries);

}  // namespace sparsel
