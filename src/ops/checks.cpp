#include "ops/checks.h"

#include <algorithm>

#include "ops/errors.h"

namespace sparsel {

void check_size(std::string_view name, int64_t size) {
  require(size >= 0, Argument{name}, " must not be negative, but is ", size);
}

void check_pointer_count(std::string_view name, int64_t size) {
  check_size(name, size);
  require(size < int64_t{1} << 59, Argument{name}, " is ", size,
          ", too many to give each a pointer");
}

void check_count(std::string_view things, int64_t count) {
  require(count >= 0 && count <= INT32_MAX, "the number of ", things,
          " must be from 0 to 2^31 - 1, but is ", count);
}

void check_dtype(std::string_view name, const View& view, DTypes allowed) {
  if (std::find(allowed.begin(), allowed.end(), view.dtype()) != allowed.end()) return;
  std::string names;
  for (const DType dtype : allowed) names += (names.empty() ? "" : " or ") + to_text(dtype);
  fail(Argument{name}, " must have dtype ", names, ", but has ", view.dtype());
}

void check_rank(std::string_view name, const View& view, int rank) {
  require(view.shape().rank() == rank, Argument{name}, " must be ", rank, "-D, but has shape ",
          view.shape());
}

void check_shape(std::string_view name, const View& view, const Shape& shape) {
  require(view.shape() == shape, Argument{name}, " must have shape ", shape, ", but has ",
          view.shape());
}

void check_vector(std::string_view name, const View& view, DTypes allowed) {
  check_dtype(name, view, allowed);
  require(view.shape().rank() == 1, Argument{name}, " must be 1-D, but has shape ", view.shape());
}

void check_pointer_vector(std::string_view name, const View& ptr, DTypes allowed) {
  check_vector(name, ptr, allowed);
  require(ptr.size() > 0, Argument{name}, " must not be empty");
}

void check_vector_or_matrix(std::string_view name, const View& view) {
  const int rank = view.shape().rank();
  require(rank == 1 || rank == 2, Argument{name}, " must be 1-D or 2-D, but has shape ",
          view.shape());
}

void check_countable(std::string_view name, DType dtype, int64_t count) {
  require(dtype == DType::kInt64 || count <= int64_t{1} << 31, name,
          " must have dtype int64 to count to ", count);
}

void check_shares(std::string_view name, int64_t bags, std::string_view owner, int64_t features) {
  require(features > 0 ? bags % features == 0 : bags == 0, Argument{name}, " has ", bags,
          " bags, no multiple of the ", features, " features of ", owner);
}

void check_csr(const Csr& matrix, DTypes allowed) {
  check_pointer_vector("rowptr", matrix.rowptr, allowed);
  check_vector("col", matrix.col, allowed);
}

void check_coo(const Coo& entries) {
  check_vector("row", entries.row);
  check_vector("col", entries.col);
  check_shape("row", entries.row, entries.col.shape());
}

void check_carry(const Carry& carry, int64_t entries) {
  if (carry.value) check_shape("value", *carry.value, {entries});
}

}  // namespace sparsel
