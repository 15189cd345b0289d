#include "side.h"

#include <new>

#include "card.h"
#include "gpu/runtime.h"
#include "sparsel/gpu.h"

namespace sparsel::test {

Side::Side(bool on_gpu, const Treatment& treatment, bool recycles)
    : Context(on_gpu ? gpu_backend() : cpu_backend()),
      on_gpu_(on_gpu),
      treatment_(treatment),
      recycles_(recycles) {}

Array Side::allocate(DType dtype, const Shape& shape) {
  // Junk can be the valid size of a huge result.
  if (treatment_.spoiled >= 0 && shape.elements() > 1 << 24) throw std::bad_alloc();
  if (!on_gpu_) return host_.allocate(dtype, shape);
  const size_t bytes = shape.elements() * size_of(dtype);
  const auto [first, last] = recyclable_.equal_range(bytes);
  const auto unused =
      std::find_if(first, last, [](const auto& block) { return block.second.use_count() == 1; });
  using Block = std::shared_ptr<void>;
  const Block block = unused != last ? unused->second : Block(card::allocate(bytes), card::release);
  if (recycles_ && unused == last) recyclable_.emplace(bytes, block);
  const auto let_go = [](void* share) { delete static_cast<Block*>(share); };
  return {block.get(), dtype, shape, {new Block(block), let_go}};
}

void* Side::stream() const { return on_gpu_ ? card::stream() : nullptr; }

MutableView Side::operator()(const Data& data) {
  std::optional<Data> spoiled;
  const bool is_index = data.dtype == DType::kInt32 || data.dtype == DType::kInt64;
  if (is_index && data.size() > 0 && index_inputs_++ == treatment_.spoiled) {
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
