// What both forms of a device's runtime must do. The host's runs with random delays, so that it
// fails here if it misses a wait.
#include <algorithm>
#include <atomic>
#include <latch>
#include <numeric>
#include <thread>

#include "comparison.h"
#include "device/gpu.h"
#include "device/host.h"
#include "device/staging.h"
#include "gpu/runtime.h"
#include "ops/dense/indexed.h"
#include "ops/dense/map.h"
#include "sparsel/grouping.h"

namespace sparsel::test {
namespace {

using device::Direction;
using device::Place;
using device::Runtime;

constexpr int64_t kLength = 1000;
constexpr int kRounds = 30;

/// A stream, and memory that lasts as long.
class Lane : public Context {
 public:
  explicit Lane(Runtime& runtime)
      : Context(runtime.backend()), runtime_(&runtime), stream_(runtime.make_stream()) {}
  ~Lane() override {
    for (const auto& [data, place] : memory_) runtime_->release(data, place);
  }

  device::Stream* operator->() const { return stream_.get(); }
  void* stream() const override { return stream_->handle(); }

  Array allocate(DType dtype, const Shape& shape) override {
    if (before_allocating) before_allocating();
    void* data = take(shape.elements() * size_of(dtype), Place::kDevice);
    return {data, dtype, shape, {nullptr, [](void*) {}}};
  }

  int64_t* pinned() { return static_cast<int64_t*>(take(kLength * 8, Place::kHost)); }

  /// `numbers` are gone long before a stream that waited to read them would do so.
  Array upload(const std::vector<int64_t>& numbers, const Shape& shape) {
    Array array = allocate(DType::kInt64, shape);
    stream_->upload(array.mutable_data(), numbers.data(), numbers.size() * 8);
    return array;
  }

  std::vector<int64_t> read(const View& array) {
    std::vector<int64_t> numbers(array.size());
    stream_->copy(numbers.data(), array.data(), numbers.size() * 8, Direction::kToHost);
    stream_->wait();
    return numbers;
  }

  void add_one(const MutableView& array) {
    dense::map(*this, {dense::Function::kAffine, 1, 1}, {array}, array);
  }

  /// Lets a test act in the middle of an operator.
  std::function<void()> before_allocating;

 private:
  void* take(int64_t bytes, Place place) {
    void* data = runtime_->allocate(std::max<int64_t>(bytes, 1), place);
    require(data != nullptr && reinterpret_cast<uintptr_t>(data) % 256 == 0, "bad memory");
    return memory_.emplace_back(data, place).first;
  }

  Runtime* runtime_;
  std::unique_ptr<device::Stream> stream_;
  std::vector<std::pair<void*, Place>> memory_;
};

std::vector<int64_t> counting_from(int64_t first) {
  std::vector<int64_t> numbers(kLength);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

void keeps_order(Runtime& runtime) {
  Lane lane(runtime);
  const Array numbers = lane.upload(counting_from(0), {kLength});
  const Array copy = lane.allocate(DType::kInt64, {kLength});
  for (int round = 0; round < kRounds; ++round) lane.add_one(numbers);
  lane->copy(copy.mutable_data(), numbers.data(), kLength * 8, Direction::kOnDevice);
  lane.add_one(numbers);
  require(lane.read(copy) == counting_from(kRounds), "the copy was out of turn");
}

/// As TensorFlow does: one stream copies in, one computes, and one copies out.
void passes_work_between_streams(Runtime& runtime) {
  Lane in(runtime);
  Lane compute(runtime);
  Lane out(runtime);
  const Array numbers = compute.allocate(DType::kInt64, {kLength});
  int64_t* host = in.pinned();
  std::iota(host, host + kLength, 0);
  const auto event = runtime.make_event(/*timed=*/false);
  require(event->is_reached(), "a fresh event is not reached");
  const auto hand_over = [&](Lane& from, Lane& to) {
    from->record(*event);
    to->follow(*event);
  };
  for (int round = 0; round < kRounds; ++round) {
    in->copy(numbers.mutable_data(), host, kLength * 8, Direction::kToDevice);
    hand_over(in, compute);
    compute.add_one(numbers);
    hand_over(compute, out);
    out->copy(host, numbers.data(), kLength * 8, Direction::kToHost);
    hand_over(out, in);
  }
  event->wait();
  require(event->is_reached(), "the event is not reached after a wait");
  require(std::ranges::equal(std::span(host, kLength), counting_from(kRounds)), "a round was lost");
}

void calls_and_times(Runtime& runtime) {
  const Lane lane(runtime);
  const auto start = runtime.make_event(/*timed=*/true);
  const auto stop = runtime.make_event(/*timed=*/true);
  std::vector<int64_t> calls;
  lane->record(*start);
  lane->call([] { std::this_thread::sleep_for(std::chrono::milliseconds(2)); });
  for (int round = 0; round < 3; ++round) lane->call([&calls, round] { calls.push_back(round); });
  lane->record(*stop);
  runtime.wait();
  require(calls == std::vector<int64_t>{0, 1, 2}, "the calls were out of turn");
  require(stop->nanoseconds_since(*start) >= 1'000'000, "the timer missed a sleep");
}

void refuses_too_much_memory(Runtime& runtime) {
  const device::Memory memory = runtime.memory();
  require(memory.free > 0 && memory.free <= memory.total, "the memory is misreported");
  require(runtime.allocate(size_t{1} << 60, Place::kDevice) == nullptr, "it gave an exabyte");
  keeps_order(runtime);
}

template <class Error>
bool throws(FunctionRef<void()> body) try {
  body();
  return false;
} catch (const Error&) {
  return true;
}

/// Rows of one number, which count from 0.
class Rows {
 public:
  explicit Rows(Lane& lane) : lane_(&lane), table_(lane.upload(counting_from(0), {kLength, 1})) {}

  /// Queues the uploads, and returns what adds 5 to the rows.
  auto addition_to(const std::vector<int64_t>& ids) const {
    return [this, rows = lane_->upload(ids, {std::ssize(ids)}), five = lane_->upload({5}, {})] {
      dense::scatter(*lane_, dense::Update::kAdd, table_, rows, five);
    };
  }

  const Array& table() const { return table_; }
  std::vector<int64_t> read() const { return lane_->read(table_); }

 private:
  Lane* lane_;
  Array table_;
};

void refuses_a_bad_id_at_once(Runtime& runtime) {
  Lane lane(runtime);
  const Rows rows(lane);
  lane.add_one(rows.table());
  require(throws<std::out_of_range>(rows.addition_to({0, kLength})), "the id was accepted");
  require(rows.read() == counting_from(1), "the table has changed");
  rows.addition_to({0, 0})();
  require(rows.read()[0] == 11, "the next update was lost");
}

/// Other calls come between the kernel that finds the id and the end of its call, as other threads'
/// would.
void blames_only_the_call_with_the_bad_id(Runtime& runtime) {
  Lane lane(runtime);
  Lane other(runtime);
  const Rows rows(lane);
  const Rows other_rows(other);
  const auto bad = rows.addition_to({0, kLength});
  int64_t additions = 0;
  lane.before_allocating = [&] {
    lane->wait();
    require(!throws<std::out_of_range>(other_rows.addition_to({0})), "another call was blamed");
    ++additions;
  };
  require(throws<std::out_of_range>(bad), "the id was accepted");
  require(rows.read() == counting_from(0), "the table has changed");
  require(other_rows.read()[0] == 5 * additions, "another call's update was lost");
}

/// Memory runs out at each allocation in turn, also after the kernel that finds the id.
void forgets_the_bad_id_of_an_abandoned_call(Runtime& runtime) {
  Lane lane(runtime);
  const Rows rows(lane);
  const auto bad = rows.addition_to({0, kLength});
  const auto good = rows.addition_to({0});
  bool has_run_out = true;
  for (int allowed = 0; has_run_out; ++allowed) {
    int left = allowed;
    lane.before_allocating = [&] {
      if (left-- == 0) throw std::bad_alloc();
    };
    require(throws<std::exception>(bad), "the id was accepted");
    has_run_out = left < 0;
    lane.before_allocating = nullptr;
    good();
    require(rows.read()[0] == int64_t{5} * (allowed + 1), "an update was lost");
  }
}

void serves_several_threads(Runtime& runtime) {
  Lane lane(runtime);
  const Array numbers = lane.upload(counting_from(0), {kLength});
  const auto add = [&] {
    for (int round = 0; round < kRounds; ++round) lane.add_one(numbers);
    lane->wait();
  };
  {
    const std::jthread other(add);
    add();
  }
  require(lane.read(numbers) == counting_from(int64_t{2} * kRounds), "an addition was lost");
}

void check_runtime(Comparison& comparison, const std::string& form, Runtime& runtime) {
  const auto check = [&](const char* name, void (*body)(Runtime&)) {
    comparison.check(joined("the ", form, " runtime ", name), [&] { body(runtime); });
  };
  check("keeps order", keeps_order);
  check("passes work between streams", passes_work_between_streams);
  check("calls and times", calls_and_times);
  check("refuses too much memory", refuses_too_much_memory);
  check("refuses a bad id at once", refuses_a_bad_id_at_once);
  check("blames only the call with the bad id", blames_only_the_call_with_the_bad_id);
  check("forgets the bad id of an abandoned call", forgets_the_bad_id_of_an_abandoned_call);
  check("serves several threads", serves_several_threads);
}

/// Work stays queued behind a call that the test holds up, and its event stays unreached.
void is_asynchronous(Runtime& runtime) {
  Lane lane(runtime);
  const Array numbers = lane.upload(counting_from(0), {kLength});
  const auto event = runtime.make_event(/*timed=*/false);
  lane->wait();
  std::atomic<bool> may_go = false;
  lane->call([&] { may_go.wait(false); });
  lane.add_one(numbers);
  lane->record(*event);
  const bool has_waited = !event->is_reached() && *numbers.data<int64_t>() == 0;
  may_go = true;
  may_go.notify_one();
  require(lane.read(numbers) == counting_from(1) && has_waited, "the work was not queued");
}

/// The host's runtime stands in, as the test must hold a stream up.
void stages_uploads(Runtime& runtime) {
  constexpr int64_t kNumbers = device::Staging::kBufferBytes / 8 * 5 / 2;
  Lane lane(runtime);
  device::Staging staging(runtime);
  std::vector<Array> uploaded;
  std::atomic<bool> may_go = false;
  lane->call([&] { may_go.wait(false); });
  // The first of these would hang if an upload waited, and the rest need each buffer again.
  constexpr int64_t kUploads = device::Staging::kMostBuffers / 2;
  for (int64_t upload = 0; upload < kUploads; ++upload) {
    const std::vector<int64_t> numbers(kNumbers, upload);
    const Array& to = uploaded.emplace_back(lane.allocate(DType::kInt64, {kNumbers}));
    staging.upload(*lane.operator->(), to.mutable_data(), numbers.data(), kNumbers * 8);
    if (upload == kUploads / 2) {
      may_go = true;
      may_go.notify_one();
    }
  }
  for (int64_t upload = 0; upload < kUploads; ++upload) {
    require(lane.read(uploaded[upload]) == std::vector(kNumbers, upload), "an upload was spoiled");
  }
}

/// The emulator lets a thread select any device, and a host with cards needs a second.
void stays_on_the_first_card(Runtime& runtime) {
  Lane lane(runtime);
  const Array numbers = lane.upload(counting_from(0), {kLength});
  if (throws<std::runtime_error>([] { gpu::runtime::select_device(1); })) return;
  std::vector<int> seen;
  lane.before_allocating = [&] { seen.push_back(gpu::runtime::current_device()); };
  group_ids(lane, numbers, kLength);
  const int afterwards = gpu::runtime::current_device();
  gpu::runtime::select_device(0);
  require(!seen.empty() && std::ranges::max(seen) == 0, "an operator ran on another card");
  require(afterwards == 1, "the thread's own card was not given back");
}

/// A wait that gave up early would let its caller free what later work still uses.
void tells_a_failure_after_the_queued_work(Context& workers) {
  const auto runtime = device::host_runtime(workers);
  const auto stream = runtime->make_stream();
  const auto event = runtime->make_event(/*timed=*/false);
  std::latch has_started(1);
  std::latch may_end(1);
  stream->call([] { throw std::bad_alloc(); });  // As an operator does that gets no scratch memory.
  stream->call([&] {
    has_started.count_down();
    may_end.wait();
  });
  stream->record(*event);
  has_started.wait();
  const bool is_early = throws<std::bad_alloc>([&] { event->is_reached(); });
  may_end.count_down();
  require(throws<std::bad_alloc>([&] { stream->wait(); }), "the failure was not told");
  require(!is_early, "the failure was told while work went on");
}

}  // namespace

void check_runtimes(Comparison& comparison) {
  check_runtime(comparison, "GPU", *device::gpu_runtime());
  comparison.check("the GPU runtime stays on the first card",
                   [] { stays_on_the_first_card(*device::gpu_runtime()); });
  HostContext workers(2);
  const auto host = device::host_runtime(workers, /*delay_seed=*/0);
  check_runtime(comparison, "host", *host);
  comparison.check("uploads are staged", [&] { stages_uploads(*host); });
  comparison.check("the host runtime is asynchronous", [&] { is_asynchronous(*host); });
  comparison.check("the host runtime tells a failure after the queued work",
                   [&] { tells_a_failure_after_the_queued_work(workers); });
}

}  // namespace sparsel::test
