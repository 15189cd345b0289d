#include "gpu/call.h"

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "gpu/runtime.h"
#include "ops/backend.h"
#include "ops/errors.h"
#include "sparsel/gpu.h"

namespace sparsel::gpu {
namespace {

FaultSlot new_slot() {
  return {static_cast<FaultRecord*>(runtime::allocate_on_device(sizeof(FaultRecord))),
          static_cast<FaultReport*>(runtime::allocate_mapped(sizeof(FaultReport)))};
}

struct DeviceFaults {
  FaultSlot common_slot = new_slot();
  std::vector<FaultSlot> spare_slots;
  RepairNotice* notice = static_cast<RepairNotice*>(runtime::allocate_mapped(sizeof(RepairNotice)));
};

std::mutex faults_mutex;
std::atomic<int64_t> next_serial;

/// Never destroyed, as a framework's threads may still be in a call when the process ends.
std::map<int, DeviceFaults>& faults_by_device() {
  static auto& devices = *new std::map<int, DeviceFaults>;
  return devices;
}

DeviceFaults& faults_of_current_device() {
  const std::lock_guard lock(faults_mutex);
  return faults_by_device()[runtime::current_device()];
}

bool has_fault(const FaultSlot& slot) {
  return std::atomic_ref(slot.report->fault.kind) != Fault::kNone;
}

bool always_waits() {
  const char* setting = std::getenv("SPARSEL_SYNC_CHECKS");
  return setting != nullptr && std::string_view(setting) == "1";
}

FaultSlot take_slot(std::vector<FaultSlot>& spares) {
  const std::lock_guard lock(faults_mutex);
  if (spares.empty()) return new_slot();
  const FaultSlot slot = spares.back();
  spares.pop_back();
  return slot;
}

std::string filled(std::string_view sentence, const int64_t* numbers) {
  std::string text;
  for (size_t gap = 0; (gap = sentence.find("{}")) != sentence.npos; ++numbers) {
    text += joined(sentence.substr(0, gap), *numbers);
    sentence.remove_prefix(gap + 2);
  }
  return text.append(sentence);
}

[[noreturn]] void throw_fault(std::string_view argument, const Fault& fault) {
  if (fault.kind == Fault::kBadId) fail_id(argument, fault.at, fault.found, fault.bound);
  if (fault.kind == Fault::kDecrease) fail_decrease(argument, fault.at, fault.found, fault.bound);
  if (fault.kind == Fault::kNegative) fail_negative(argument, fault.at, fault.found);
  if (fault.kind == Fault::kPastEnd) fail_past_end(argument, fault.at, fault.found, fault.bound);
  if (fault.kind == Fault::kWorded) fail(filled(argument, fault.numbers));
  if (fault.kind == Fault::kWordedId) fail<std::out_of_range>(filled(argument, fault.numbers));
  fail_span(argument, fault.at, fault.found, fault.bound);
}

}  // namespace

const Backend& waiting_backend() {
  static const Backend kBackend = [] {
    Backend backend = gpu_backend();
    backend.waits_for_checks = true;
    return backend;
  }();
  return kBackend;
}

std::string describe(const FaultReport& report) {
  try {
    throw_fault(report.argument, report.fault);
  } catch (const std::logic_error& error) {
    return error.what();
  }
}

Call::Call(Context& context, const char* operator_name)
    : context_(&context),
      stream_(context.stream()),
      operator_name_(operator_name),
      first_serial_(next_serial) {
  if (context.backend().waits_for_checks) pinned_.emplace();
  DeviceFaults& faults = faults_of_current_device();
  notice_ = faults.notice;
  if (context.backend().waits_for_checks) {
    spare_slots_ = &faults.spare_slots;
    slot_ = take_slot(*spare_slots_);
  } else {
    slot_ = faults.common_slot;
    throw_any_fault();
  }
}

Call::~Call() {
  if (spare_slots_ == nullptr) return;
  try {
    if (has_pending_checks_) take_fault();  // The call is ending in an error already.
    const std::lock_guard lock(faults_mutex);
    spare_slots_->push_back(slot_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the slot is not used again
  }
}

Check Call::check(const char* argument) {
  has_pending_checks_ = true;
  return {slot_.record, slot_.report, operator_name_, argument, next_serial++};
}

void Call::read(void* to, const void* from, size_t bytes) {
  require(!runtime::is_capturing(stream_),
          "the size of the result depends on the data, so a graph cannot capture it");
  runtime::copy_to_host(to, from, bytes, stream_);
  runtime::wait_for_stream(stream_);
  throw_any_fault();
}

int64_t Call::read_last(const View& numbers) {
  int64_t last = 0;
  read(&last, numbers.data<int64_t>() + numbers.size() - 1, sizeof last);
  return last;
}

BoundsFaults Call::take_notice() {
  const std::lock_guard lock(faults_mutex);
  const std::atomic_ref count(notice_->count);
  if (count == 0) return {};
  const FaultReport first = notice_->first;
  return {count.exchange(0),
          (first.serial < first_serial_ ? "in an earlier call, " : "") + describe(first)};
}

bool Call::waits_for_checks() const {
  return (always_waits() || (has_pending_checks_ && context_->backend().waits_for_checks)) &&
         !runtime::is_capturing(stream_);
}

void Call::finish() {
  if (!waits_for_checks()) return;
  runtime::wait_for_stream(stream_);
  throw_any_fault();
  has_pending_checks_ = false;
}

FaultReport Call::take_fault() {
  const std::lock_guard lock(faults_mutex);
  runtime::wait_for_device();  // A running kernel may still find an earlier position.
  const FaultReport found = std::exchange(*slot_.report, {});
  runtime::fill_zeros(slot_.record, sizeof(FaultRecord), stream_);
  runtime::wait_for_stream(stream_);
  has_pending_checks_ = false;
  return found;
}

void Call::throw_any_fault() {
  if (!has_fault(slot_)) return;
  if (runtime::is_capturing(stream_)) return;
  const FaultReport found = take_fault();
  if (found.fault.kind == Fault::kNone) return;  // Another thread has thrown it.
  if (found.serial >= first_serial_) throw_fault(found.argument, found.fault);
  run_operator("found on the GPU in an earlier call of " + std::string(found.operator_name) +
                   " (SPARSEL_SYNC_CHECKS=1 shows which)",
               [&] { throw_fault(found.argument, found.fault); });
}

}  // namespace sparsel::gpu

int sparsel_gpu_device_with_fault() {
  using namespace sparsel::gpu;
  const std::lock_guard lock(faults_mutex);
  for (const auto& [device, faults] : faults_by_device()) {
    if (has_fault(faults.common_slot)) return device;
  }
  return -1;
}
