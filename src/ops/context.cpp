#include "sparsel/context.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>
#include <thread>

#include "ops/errors.h"

namespace sparsel {
namespace {

constexpr std::align_val_t kCacheLine{64};

}  // namespace

Context::~Context() = default;

void Context::parallel_for(int workers, FunctionRef<void(int)> work) {
  for (int worker = 0; worker < workers; ++worker) work(worker);
}

HostContext::HostContext()
    : HostContext(std::max(1, static_cast<int>(std::thread::hardware_concurrency()))) {}

HostContext::HostContext(int threads) : threads_(threads) {
  require(threads > 0, "HostContext: threads must be positive, but is ", threads);
}

Array HostContext::allocate(DType dtype, const Shape& shape) {
  ptrdiff_t bytes = 0;
  if (__builtin_mul_overflow(shape.elements(), size_of(dtype), &bytes)) throw std::bad_alloc();
  void* data = ::operator new(bytes, kCacheLine);
  advise_huge_pages(data, bytes);
  return {data, dtype, shape, {data, [](void* owned) { ::operator delete(owned, kCacheLine); }}};
}

void HostContext::parallel_for(int workers, FunctionRef<void(int)> work) {
  std::vector<std::jthread> others;
  for (int worker = 1; worker < workers; ++worker) others.emplace_back(work, worker);
  if (workers > 0) work(0);
}

void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kTwoHugePages = size_t{4} << 20;  // Less may not hold one aligned huge page.
  if (bytes < kTwoHugePages) return;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page, page, data, bytes) != nullptr) {
    madvise(data, bytes / page * page, MADV_HUGEPAGE);  // Only advice, so failing is harmless.
  }
#endif
}

}  // namespace sparsel
