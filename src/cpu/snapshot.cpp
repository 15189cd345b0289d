#include "cpu/snapshot.h"

#include <cstring>
#include <new>

#include "cpu/parallel.h"
#include "ops/errors.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kBytesInTask = 32 * kGrain;

/// A framework's allocator takes longer than a small copy.
Array allocate_like(Context& context, const View& view, int64_t bytes) {
  if (bytes > kBytesInTask / 4) return context.allocate(view.dtype(), view.shape());
  void* data = ::operator new(bytes);
  return {data, view.dtype(), view.shape(), {data, [](void* owned) { ::operator delete(owned); }}};
}

}  // namespace

Array snapshot(Context& context, const View& view) {
  const int64_t bytes = view.size() * size_of(view.dtype());
  Array copy = allocate_like(context, view, bytes);
  parallel_ranges(context, bytes, kBytesInTask, [&](int64_t begin, int64_t end) {
    std::memcpy(copy.mutable_data<char>() + begin, view.data<char>() + begin, end - begin);
  });
  return copy;
}

void fail_changed() { fail("the indices changed while they were being read"); }

}  // namespace sparsel::cpu
