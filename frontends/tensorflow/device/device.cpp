#include "device/device.h"

#include <pthread.h>

#include "device/host.h"
#include "device/registry.h"
#include "ops/dense/matmul.h"
#include "status.h"
#include "tensorflow/c/kernels.h"
#include "threads.h"

namespace sparsel::tf::device {
namespace {

/// What the host runtime's streams work with. TensorFlow shows its threads only to kernels, each of
/// which passes them on before it queues any work.
class Workers : public HostContext {
 public:
  void lend(ThreadPool* pool) { pool_.store(pool, std::memory_order_release); }

  int threads() const override { return pool_ == nullptr ? 1 : threads_of(pool_); }
  void parallel_for(int workers, FunctionRef<void(int)> work) override {
    tf::parallel_for(pool_, workers, work);
  }

 private:
  std::atomic<ThreadPool*> pool_ = nullptr;
};

// Never destroyed, as TensorFlow keeps its streams until the process ends.
Workers* workers = nullptr;
Device* enabled = nullptr;

bool is_forked = false;

}  // namespace

Device::Device(std::unique_ptr<Runtime> runtime, std::optional<int64_t> memory_limit)
    : runtime_(std::move(runtime)),
      name_(runtime_->name()),
      memory_limit_(std::min(memory_limit.value_or(INT64_MAX), runtime_->memory().total)) {}

Runtime& Device::runtime() const {
  if (is_forked) {
    throw StatusError(TF_FAILED_PRECONDITION,
                      "a forked child cannot use /SPARSEL:0 or its tensors: copy them to the CPU "
                      "before the fork, or start the child with multiprocessing's 'spawn'");
  }
  return *runtime_;
}

std::unique_ptr<Stream> Device::make_stream() const {
  static std::once_flag once;
  std::call_once(once, [] { pthread_atfork(nullptr, nullptr, [] { is_forked = true; }); });
  return runtime().make_stream();
}

void* Device::allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > static_cast<size_t>(memory_limit_ - usage_.bytes)) return nullptr;
  void* data = runtime_->allocate(bytes, Place::kDevice);
  if (data == nullptr) return nullptr;
  const int64_t size = bytes_at_[data] = static_cast<int64_t>(bytes);
  usage_ = {.allocations = usage_.allocations + 1,
            .bytes = usage_.bytes + size,
            .peak_bytes = std::max(usage_.peak_bytes, usage_.bytes + size),
            .largest_bytes = std::max(usage_.largest_bytes, size)};
  return data;
}

void Device::release(void* data) {
  if (data == nullptr) return;
  const std::lock_guard lock(mutex_);
  runtime().release(data, Place::kDevice);
  usage_.bytes -= bytes_at_.extract(data).mapped();
}

Usage Device::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

Device& the_device() { return *enabled; }

Stream* stream_of(TF_OpKernelContext* context) {
  if (is_on_cpu(context)) return nullptr;
  workers->lend(pool_of(context));
  const Status status;
  auto* stream = reinterpret_cast<Stream*>(TF_GetStream(context, status.get()));
  status.check();
  enabled->set_compute_stream(stream);
  return stream;
}

}  // namespace sparsel::tf::device

extern "C" {

/// Makes the device, and registers its kernels. Returns null, or why it failed, and then nothing
/// has changed. `make_gpu_runtime` is null for the host runtime, and a negative number stands for
/// none.
SPARSEL_EXPORT const char* sparsel_tensorflow_make_device(
    sparsel::device::Runtime* (*make_gpu_runtime)(), int64_t memory_limit, int64_t delay_seed,
    sparsel::dense::Gemm<float> sgemm, sparsel::dense::Gemm<double> dgemm) try {
  using namespace sparsel::tf::device;
  if (enabled != nullptr) return "this process has one already";
  const auto given = [](int64_t number) {
    return number < 0 ? std::nullopt : std::optional(number);
  };
  auto threads = std::make_unique<Workers>();
  enabled = new Device(make_gpu_runtime != nullptr
                           ? std::unique_ptr<Runtime>(make_gpu_runtime())
                           : sparsel::device::host_runtime(*threads, given(delay_seed)),
                       given(memory_limit));
  workers = threads.release();
  sparsel::dense::use_host_blas(sgemm, dgemm);
  register_kernels();
  return nullptr;
} catch (const std::exception& error) {
  static std::string message;
  message = error.what();
  return message.c_str();
}

/// Lets the queued work end before the libraries that it needs are unloaded.
SPARSEL_EXPORT void sparsel_tensorflow_wait_for_device() {
  sparsel::tf::catch_into(sparsel::tf::Status().get(),
                          [] { sparsel::tf::device::the_device().runtime().wait(); });
}

}  // extern "C"
