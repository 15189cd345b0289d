#include "side.h"

#include <algorithm>
#include <new>

#include "card.h"
#include "gpu/runtime.h"
#include "ops/visit.h"
#include "sparsel/gpu.h"

namespace sparsel::test {

Side::Side(bool on_gpu, const Treatment& treatment)
    : Context(on_gpu ? gpu_backend() : cpu_backend()), on_gpu_(on_gpu), treatment_(treatment) {}

void Side::count_turn() const {
  if (!refilled_ || turns_++ != treatment_.refill_at) return;
  visit_index(refilled_->dtype(), [&]<class T>(T) {
    const std::span ids(refilled_->mutable_data<T>(), refilled_->size());
    const auto [lowest, highest] = std::ranges::minmax(ids);
    if (treatment_.refill == Refill::kReversed) std::ranges::reverse(ids);
    if (treatment_.refill == Refill::kLowest) std::ranges::fill(ids, lowest);
    if (treatment_.refill == Refill::kHighest) std::ranges::fill(ids, highest);
    if (treatment_.refill == Refill::kFar) std::ranges::fill(ids.subspan(ids.size() / 2), 1 << 20);
  });
}

int Side::threads() const {
  count_turn();
  return 1;
}

Array Side::allocate(DType dtype, const Shape& shape) {
  count_turn();
  // Junk can be the valid size of a huge result.
  if (treatment_.spoiled >= 0 && shape.elements() > 1 << 24) throw std::bad_alloc();
  if (!on_gpu_) return host_.allocate(dtype, shape);
  void* data = card::allocate(shape.elements() * size_of(dtype));
  return {data, dtype, shape, {data, card::release}};
}

void* Side::stream() const { return on_gpu_ ? card::stream() : nullptr; }

MutableView Side::operator()(const Data& data) {
  std::optional<Data> spoiled;
  const bool is_index = data.dtype == DType::kInt32 || data.dtype == DType::kInt64;
  const bool is_chosen = is_index && data.size() > 0 && index_inputs_++ == treatment_.spoiled;
  if (is_chosen && !treatment_.refill_at) {
    const double limit = data.dtype == DType::kInt32 ? INT32_MAX : INT64_MAX;
    spoiled.emplace(data).set(static_cast<int64_t>(treatment_.place * (data.size() - 1)),
                              std::clamp(treatment_.junk, -limit - 1, limit));
  }
  const std::vector<std::byte>& bytes = spoiled ? spoiled->bytes : data.bytes;
  const int64_t skipped = treatment_.misaligned ? 1 : 0;
  const Array& memory = memory_.emplace_back(allocate(data.dtype, {skipped + data.size()}));
  std::byte* first = memory.mutable_data<std::byte>() + skipped * size_of(data.dtype);
  if (on_gpu_) {
    gpu::runtime::copy_to_device(first, bytes.data(), bytes.size(), stream());
  } else {
    std::copy(bytes.begin(), bytes.end(), first);
  }
  inputs_.emplace_back(first, data.dtype, data.shape);
  if (is_chosen && treatment_.refill_at) refilled_.emplace(first, data.dtype, data.shape);
  return {first, data.dtype, data.shape};
}

Csr Side::operator()(const Pattern& pattern, DType dtype) {
  return {(*this)(Data(pattern.rowptr, dtype)), (*this)(Data(pattern.col, dtype))};
}

Data Side::read(const View& view) {
  Data data(view.dtype(), view.shape());
  gpu::runtime::copy_to_host(data.bytes.data(), view.data(), data.bytes.size(), card::stream());
  gpu::runtime::wait_for_stream(card::stream());
  return data;
}

void Side::keep(const View& result) {
  if (on_gpu_) return results_.push_back(read(result));
  std::vector<std::byte>& bytes = results_.emplace_back(result.dtype(), result.shape()).bytes;
  std::copy_n(result.data<std::byte>(), bytes.size(), bytes.data());
}

void Side::keep(const std::optional<Array>& result) {
  if (result) keep(*result);
}

std::vector<Data> Side::finish() {
  for (const View& input : inputs_) keep(input);
  return std::move(results_);
}

}  // namespace sparsel::test
