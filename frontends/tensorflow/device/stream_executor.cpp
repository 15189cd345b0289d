// The device in the terms of TensorFlow's StreamExecutor C API.
#include "tensorflow/c/experimental/stream_executor/stream_executor.h"

#include <cstring>

#include "device/device.h"
#include "device/entries.h"
#include "device/registry.h"
#include "ops/dense/map.h"

struct SP_Timer_st {
  std::unique_ptr<sparsel::device::Event> start;
  std::unique_ptr<sparsel::device::Event> stop;
};

namespace sparsel::tf::device {
namespace {

using Bytes = SP_DeviceMemoryBase;

Runtime& runtime() { return the_device().runtime(); }
Stream& unwrap(SP_Stream stream) { return *reinterpret_cast<Stream*>(stream); }
Event& unwrap(SP_Event event) { return *reinterpret_cast<Event*>(event); }

std::unique_ptr<Event> end_of(Stream& stream) {
  std::unique_ptr<Event> end = runtime().make_event(/*timed=*/false);
  stream.record(*end);
  return end;
}

/// For the functions that have no status to report with.
template <class Result, class Body>
Result or_else(Result on_failure, const Body& body) noexcept try {
  return body();
} catch (const std::exception&) {
  return on_failure;
}

/// A failed device gives nothing back, and TensorFlow hears of the failure from its streams.
template <class Body>
void ignoring_failure(const Body& body) {
  catch_into(Status().get(), body);
}

void add_memory(SP_StreamExecutor& executor) {
  executor.allocate = [](const SP_Device*, uint64_t size, int64_t, Bytes* memory) {
    memory->struct_size = SP_DEVICE_MEMORY_BASE_STRUCT_SIZE;
    memory->opaque = or_else<void*>(nullptr, [&] { return the_device().allocate(size); });
    memory->size = memory->opaque == nullptr ? 0 : size;
  };
  executor.deallocate = [](const SP_Device*, Bytes* memory) {
    ignoring_failure([&] { the_device().release(memory->opaque); });
  };
  executor.host_memory_allocate = [](const SP_Device*, uint64_t size) {
    return or_else<void*>(nullptr, [&] { return runtime().allocate(size, Place::kHost); });
  };
  executor.host_memory_deallocate = [](const SP_Device*, void* data) {
    ignoring_failure([&] { runtime().release(data, Place::kHost); });
  };
  executor.get_allocator_stats = [](const SP_Device*, SP_AllocatorStats* stats) -> TF_Bool {
    const Usage usage = the_device().usage();
    stats->struct_size = SP_ALLOCATORSTATS_STRUCT_SIZE;
    stats->num_allocs = usage.allocations;
    stats->bytes_in_use = usage.bytes;
    stats->peak_bytes_in_use = usage.peak_bytes;
    stats->largest_alloc_size = usage.largest_bytes;
    stats->has_bytes_limit = 1;
    stats->bytes_limit = the_device().memory_limit();
    return 1;
  };
  // TensorFlow holds back some hundred megabytes of this, so a user's limit is kept out of it.
  executor.device_memory_usage = [](const SP_Device*, int64_t* free, int64_t* total) {
    return or_else<TF_Bool>(0, [&] {
      const sparsel::device::Memory memory = runtime().memory();
      *free = memory.free;
      *total = memory.total;
      return 1;
    });
  };
}

void add_streams(SP_StreamExecutor& executor) {
  executor.create_stream = [](const SP_Device*, SP_Stream* stream, TF_Status* status) {
    catch_into(status, [&] {
      *stream = reinterpret_cast<SP_Stream>(the_device().make_stream().release());
    });
  };
  executor.destroy_stream = [](const SP_Device*, SP_Stream stream) {
    if (the_device().compute_stream() == &unwrap(stream)) the_device().set_compute_stream(nullptr);
    delete &unwrap(stream);
  };
  executor.create_stream_dependency = [](const SP_Device*, SP_Stream dependent, SP_Stream other,
                                         TF_Status* status) {
    the_device().set_compute_stream(
        &unwrap(other));  // It is all that TensorFlow's copies wait for.
    catch_into(status, [&] { unwrap(dependent).follow(*end_of(unwrap(other))); });
  };
  executor.get_stream_status = [](const SP_Device*, SP_Stream stream, TF_Status* status) {
    catch_into(status, [&] { end_of(unwrap(stream))->is_reached(); });  // A failed one throws.
  };
  executor.block_host_until_done = [](const SP_Device*, SP_Stream stream, TF_Status* status) {
    catch_into(status, [&] { end_of(unwrap(stream))->wait(); });
  };
  executor.synchronize_all_activity = [](const SP_Device*, TF_Status* status) {
    catch_into(status, [] { runtime().wait(); });
  };
  executor.host_callback = [](const SP_Device*, SP_Stream stream, SE_StatusCallbackFn callback,
                              void* argument) {
    return or_else<TF_Bool>(0, [&] {
      unwrap(stream).call([=] { callback(argument, Status().get()); });
      return 1;
    });
  };
}

void add_events(SP_StreamExecutor& executor) {
  executor.create_event = [](const SP_Device*, SP_Event* event, TF_Status* status) {
    catch_into(status, [&] {
      *event = reinterpret_cast<SP_Event>(runtime().make_event(/*timed=*/false).release());
    });
  };
  executor.destroy_event = [](const SP_Device*, SP_Event event) { delete &unwrap(event); };
  executor.get_event_status = [](const SP_Device*, SP_Event event) {
    return or_else(SE_EVENT_ERROR, [&] {
      return unwrap(event).is_reached() ? SE_EVENT_COMPLETE : SE_EVENT_PENDING;
    });
  };
  executor.record_event = [](const SP_Device*, SP_Stream stream, SP_Event event,
                             TF_Status* status) {
    catch_into(status, [&] { unwrap(stream).record(unwrap(event)); });
  };
  executor.wait_for_event = [](const SP_Device*, SP_Stream stream, SP_Event event,
                               TF_Status* status) {
    catch_into(status, [&] { unwrap(stream).follow(unwrap(event)); });
  };
  executor.block_host_for_event = [](const SP_Device*, SP_Event event, TF_Status* status) {
    catch_into(status, [&] { unwrap(event).wait(); });
  };
}

void add_timers(SP_StreamExecutor& executor) {
  executor.create_timer = [](const SP_Device*, SP_Timer* timer, TF_Status* status) {
    catch_into(status, [&] {
      *timer = new SP_Timer_st{runtime().make_event(/*timed=*/true),
                               runtime().make_event(/*timed=*/true)};
    });
  };
  executor.destroy_timer = [](const SP_Device*, SP_Timer timer) { delete timer; };
  executor.start_timer = [](const SP_Device*, SP_Stream stream, SP_Timer timer, TF_Status* status) {
    catch_into(status, [&] { unwrap(stream).record(*timer->start); });
  };
  executor.stop_timer = [](const SP_Device*, SP_Stream stream, SP_Timer timer, TF_Status* status) {
    catch_into(status, [&] { unwrap(stream).record(*timer->stop); });
  };
}

uint64_t nanoseconds_of(SP_Timer timer) {
  return or_else<uint64_t>(0, [&] {
    timer->start->wait();
    timer->stop->wait();
    return timer->stop->nanoseconds_since(*timer->start);
  });
}

void* address(void* on_host) { return on_host; }
const void* address(const void* on_host) { return on_host; }
void* address(Bytes* on_device) { return on_device->opaque; }
const void* address(const Bytes* on_device) { return on_device->opaque; }

template <Direction kDirection, class To, class From>
void copy_later(const SP_Device* /*device*/, SP_Stream stream, To to, From from, uint64_t size,
                TF_Status* status) {
  catch_into(status, [&] {
    // Queued kernels may still use the target's memory, and TensorFlow omits this wait when it
    // copies a graph's constants.
    Stream* compute = the_device().compute_stream();
    if (kDirection == Direction::kToDevice && compute != nullptr) {
      unwrap(stream).follow(*end_of(*compute));
    }
    unwrap(stream).copy(address(to), address(from), size, kDirection);
  });
}

template <Direction kDirection, class To, class From>
void copy_now(const SP_Device* /*device*/, To to, From from, uint64_t size, TF_Status* status) {
  catch_into(status, [&] {
    static Stream* const kStream = runtime().make_stream().release();
    runtime().wait();
    kStream->copy(address(to), address(from), size, kDirection);
    kStream->wait();
  });
}

/// For an operator that allocates nothing.
class StreamContext : public Context {
 public:
  explicit StreamContext(Stream& stream) : Context(runtime().backend()), stream_(&stream) {}

  Array allocate(DType /*dtype*/, const Shape& /*shape*/) override { throw std::bad_alloc(); }
  void* stream() const override { return stream_->handle(); }

 private:
  Stream* stream_;
};

template <class Element, class Pattern>
void fill(const SP_Device* /*device*/, SP_Stream stream, Bytes* memory, Pattern pattern,
          uint64_t size, TF_Status* status) {
  catch_into(status, [&] {
    StreamContext context(unwrap(stream));
    const Shape shape{static_cast<int64_t>(size / sizeof(Element))};
    const auto value = static_cast<double>(static_cast<Element>(pattern));
    dense::map(context, {dense::Function::kConstant, value}, {},
               {memory->opaque, dtype_of<Element>(), shape});
  });
}

void add_copies(SP_StreamExecutor& executor) {
  executor.memcpy_dtoh = copy_later<Direction::kToHost>;
  executor.memcpy_htod = copy_later<Direction::kToDevice>;
  executor.memcpy_dtod = copy_later<Direction::kOnDevice>;
  executor.sync_memcpy_dtoh = copy_now<Direction::kToHost>;
  executor.sync_memcpy_htod = copy_now<Direction::kToDevice>;
  executor.sync_memcpy_dtod = copy_now<Direction::kOnDevice>;
  executor.memset = fill<uint8_t>;
  executor.memset32 = fill<int32_t>;
  executor.mem_zero = [](const SP_Device* device, SP_Stream stream, Bytes* memory, uint64_t size,
                         TF_Status* status) {
    fill<uint8_t>(device, stream, memory, 0, size, status);
  };
}

void describe(SP_PlatformFns& platform) {
  platform.struct_size = SP_PLATFORM_FNS_STRUCT_SIZE;
  platform.get_device_count = [](const SP_Platform*, int* count, TF_Status*) { *count = 1; };
  platform.create_device = [](const SP_Platform*, SE_CreateDeviceParams* params, TF_Status*) {
    params->device->struct_size = SP_DEVICE_STRUCT_SIZE;
    params->device->ordinal = params->ordinal;
    params->device->hardware_name = the_device().name().c_str();
  };
  platform.create_device_fns = [](const SP_Platform*, SE_CreateDeviceFnsParams* params,
                                  TF_Status*) {
    params->device_fns->struct_size = SP_DEVICE_FNS_STRUCT_SIZE;
    params->device_fns->get_numa_node = [](const SP_Device*) { return 0; };
  };
  platform.create_stream_executor = [](const SP_Platform*, SE_CreateStreamExecutorParams* params,
                                       TF_Status*) {
    params->stream_executor->struct_size = SP_STREAMEXECUTOR_STRUCT_SIZE;
    for (const auto add : {add_memory, add_streams, add_events, add_timers, add_copies}) {
      add(*params->stream_executor);
    }
  };
  platform.create_timer_fns = [](const SP_Platform*, SP_TimerFns* timer, TF_Status*) {
    timer->struct_size = SP_TIMER_FNS_STRUCT_SIZE;
    timer->nanoseconds = nanoseconds_of;
  };
  constexpr auto kOwnsNothing = [](const SP_Platform*, auto*) {};
  platform.destroy_device = kOwnsNothing;
  platform.destroy_device_fns = kOwnsNothing;
  platform.destroy_stream_executor = kOwnsNothing;
  platform.destroy_timer_fns = kOwnsNothing;
}

}  // namespace
}  // namespace sparsel::tf::device

void sparsel_tensorflow_init_device(SE_PlatformRegistrationParams* params, TF_Status* /*status*/) {
  params->struct_size = SE_PLATFORM_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->destroy_platform = [](SP_Platform*) {};
  params->destroy_platform_fns = [](SP_PlatformFns*) {};
  sparsel::tf::device::describe(*params->platform_fns);

  SP_Platform& platform = *params->platform;
  platform.struct_size = SP_PLATFORM_STRUCT_SIZE;
  platform.name = sparsel::tf::device::kType;
  platform.type = sparsel::tf::device::kType;
  // That allocator reuses memory in the order of the one stream that kernels run on.
  platform.use_bfc_allocator = 1;
  platform.force_memory_growth = 1;
}
