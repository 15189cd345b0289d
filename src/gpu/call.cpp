#include "gpu/call.h"

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "gpu/runtime.h"
#include "ops/errors.h"

namespace sparsel::gpu {
namespace {

struct DeviceFaults {
  FaultRecord* record = static_cast<FaultRecord*>(runtime::allocate_on_device(sizeof(FaultRecord)));
  FaultReport* report = static_cast<FaultReport*>(runtime::allocate_mapped(sizeof(FaultReport)));
};

std::mutex faults_mutex;
std::atomic<int64_t> next_serial;

DeviceFaults faults_of_current_device() {
  static std::map<int, DeviceFaults> devices;
  const std::lock_guard lock(faults_mutex);
  return devices[runtime::current_device()];
}

[[noreturn]] void throw_fault(std::string_view argument, const Fault& fault) {
  if (fault.kind == Fault::kBadId) fail_id(argument, fault.at, fault.found, fault.bound);
  if (fault.kind == Fault::kDecrease) fail_decrease(argument, fault.at, fault.found, fault.bound);
  fail_span(argument, fault.at, fault.found, fault.bound);
}

}  // namespace

Call::Call(Context& context, const char* operator_name)
    : context_(&context),
      stream_(context.stream()),
      operator_name_(operator_name),
      first_serial_(next_serial) {
  const DeviceFaults faults = faults_of_current_device();
  record_ = faults.record;
  report_ = faults.report;
  throw_any_fault();
}

Check Call::check(const char* argument) {
  return {record_, report_, operator_name_, argument, next_serial++};
}

int64_t Call::read_last(const View& numbers) {
  require(!runtime::is_capturing(stream_),
          "the size of the result depends on the data, so a graph cannot capture it");
  int64_t last = 0;
  runtime::copy_to_host(&last, numbers.data<int64_t>() + numbers.size() - 1, sizeof last, stream_);
  runtime::wait_for_stream(stream_);
  throw_any_fault();
  return last;
}

void Call::finish() {
  const char* setting = std::getenv("SPARSEL_SYNC_CHECKS");
  if (setting == nullptr || std::string_view(setting) != "1") return;
  if (runtime::is_capturing(stream_)) return;
  runtime::wait_for_stream(stream_);
  throw_any_fault();
}

void Call::throw_any_fault() {
  if (std::atomic_ref(report_->fault.kind) == Fault::kNone) return;
  if (runtime::is_capturing(stream_)) return;
  const std::lock_guard lock(faults_mutex);
  runtime::wait_for_device();  // A running kernel may still find an earlier position.
  const FaultReport found = std::exchange(*report_, {});
  runtime::fill_zeros(record_, sizeof(FaultRecord), stream_);
  runtime::wait_for_stream(stream_);
  if (found.fault.kind == Fault::kNone) return;  // Another thread has thrown it.
  if (found.serial >= first_serial_) throw_fault(found.argument, found.fault);
  run_operator("found on the GPU in an earlier call of " + std::string(found.operator_name) +
                   " (SPARSEL_SYNC_CHECKS=1 shows which)",
               [&] { throw_fault(found.argument, found.fault); });
}

}  // namespace sparsel::gpu
