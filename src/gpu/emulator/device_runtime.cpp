// The emulator has done its work by the time a call returns, so every event is reached.
#include <chrono>
#include <new>

#include "device/gpu.h"
#include "device/staging.h"
#include "gpu/call.h"
#include "gpu/emulator/memory.h"
#include "gpu/runtime.h"

namespace sparsel::device {
namespace {

constexpr int64_t kDeviceBytes = int64_t{4} << 30;
constexpr std::align_val_t kAlignment{256};

class EmulatedEvent : public Event {
 public:
  void stamp() { time_ = std::chrono::steady_clock::now(); }

  bool is_reached() const override { return true; }
  void wait() const override {}

  int64_t nanoseconds_since(const Event& start) const override {
    return std::chrono::nanoseconds(time_ - static_cast<const EmulatedEvent&>(start).time_).count();
  }

 private:
  std::chrono::steady_clock::time_point time_;
};

class EmulatedStream : public Stream {
 public:
  explicit EmulatedStream(Runtime& runtime) : staging_(runtime) {}

  void* handle() override { return nullptr; }

  void copy(void* to, const void* from, size_t bytes, Direction direction) override {
    const auto queue_copy =
        direction == Direction::kToHost ? gpu::runtime::copy_to_host : gpu::runtime::copy_on_device;
    queue_copy(to, from, bytes, nullptr);
  }

  void upload(void* to, const void* from, size_t bytes) override {
    staging_.upload(*this, to, from, bytes);
  }

  void call(std::function<void()> function) override {
    wait();
    function();
  }

  void record(Event& event) override {
    wait();
    static_cast<EmulatedEvent&>(event).stamp();
  }

  void follow(const Event& /*event*/) override {}
  void wait() override { gpu::runtime::wait_for_device(); }

 private:
  Staging staging_;
};

class EmulatedRuntime : public Runtime {
 public:
  std::string name() const override { return "GPU emulator"; }
  const Backend& backend() const override { return gpu::waiting_backend(); }
  Memory memory() const override { return {kDeviceBytes, kDeviceBytes}; }

  void* allocate(size_t bytes, Place place) override {
    if (bytes > kDeviceBytes) return nullptr;
    return place == Place::kDevice ? gpu::emulator::allocate(bytes)
                                   : ::operator new(bytes, kAlignment, std::nothrow);
  }

  void release(void* data, Place place) override {
    wait();
    if (place == Place::kDevice) {
      gpu::emulator::release(data);
    } else {
      ::operator delete(data, kAlignment);
    }
  }

  std::unique_ptr<Stream> make_stream() override { return std::make_unique<EmulatedStream>(*this); }

  std::unique_ptr<Event> make_event(bool /*timed*/) override {
    return std::make_unique<EmulatedEvent>();
  }

  void wait() override { gpu::runtime::wait_for_device(); }
};

}  // namespace

std::unique_ptr<Runtime> gpu_runtime() { return std::make_unique<EmulatedRuntime>(); }

}  // namespace sparsel::device
