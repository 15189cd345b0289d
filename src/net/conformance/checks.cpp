// What a plugin must do. docs/plugins.md lists the same in words.
#include <algorithm>
#include <array>
#include <thread>

#include "net/conformance/side.h"
#include "net/support/error.h"
#include "net/support/posix.h"

namespace sparsel::net::conformance {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kSeconds = Side::kSeconds;

/// Bytes that are never zero, and repeat only after a prime number of them.
std::vector<uint8_t> pattern(size_t bytes, size_t seed) {
  constexpr size_t kPeriod = 4099;
  std::vector<uint8_t> data(bytes);
  for (size_t at = 0; at < std::min(bytes, kPeriod); ++at) data[at] = 1 + (at + 7 * seed) % 251;
  for (size_t at = kPeriod; at < bytes; at *= 2) {
    std::memcpy(&data[at], data.data(), std::min(at, bytes - at));
  }
  return data;
}

void fill(uint8_t* data, size_t bytes, size_t seed) {
  std::memcpy(data, pattern(bytes, seed).data(), bytes);
}

bool holds(const uint8_t* data, size_t bytes, size_t seed) {
  return std::memcmp(data, pattern(bytes, seed).data(), bytes) == 0;
}

bool is_zero(std::span<const uint8_t> bytes) {
  return std::memcmp(bytes.data(), std::vector<uint8_t>(bytes.size()).data(), bytes.size()) == 0;
}

void fence(ChannelHandle channel) { expect_success(HcommChannelFence(channel), "fence"); }

void wait(ChannelHandle channel, uint32_t index) {
  expect_success(HcommChannelNotifyWait(channel, index, kSeconds), "notifyWait");
}

/// Posts, and makes room if the queue is full.
template <class Call>
void post(ChannelHandle channel, const char* name, const Call& call) {
  int32_t result = call();
  if (result == HCCL_E_AGAIN) {
    fence(channel);
    result = call();
  }
  expect_success(result, name);
}

void write(ChannelHandle channel, uint8_t* to, const uint8_t* from, size_t bytes) {
  post(channel, "writeNbi", [&] { return HcommWriteNbi(channel, to, from, bytes); });
}

void record(ChannelHandle channel, uint32_t index) {
  post(channel, "notifyRecord", [&] { return HcommChannelNotifyRecord(channel, index); });
}

/// Each side writes the first half of its memory to the second half of the other's.
void expect_round_trip(Side& side, ChannelHandle channel, Memory& memory, size_t seed) {
  const size_t half = memory.bytes.size() / 2;
  fill(memory.local(), half, seed + (side.is_first() ? 1 : 0));
  expect_success(HcommWriteWithNotifyNbi(channel, memory.remote + half, memory.local(), half, 0),
                 "writeWithNotifyNbi");
  wait(channel, 0);
  expect(holds(memory.local() + half, half, seed + (side.is_first() ? 0 : 1)),
         "the data has arrived when its notification has");
  fence(channel);
  side.meet();
}

/// A plugin may refuse a bad range when it is posted, or fail the fence after it.
template <class Call>
void expect_refusal(ChannelHandle channel, const char* what, const Call& call) {
  expect(call() != HCCL_SUCCESS || HcommChannelFence(channel) != HCCL_SUCCESS, what);
}

void keeps_its_port(Side& side) {
  std::array<uint32_t, 2> ports{};
  for (uint32_t& port : ports) {
    expect_success(HcommEndpointGetListenPort(side.endpoint(), &port), "getListenPort");
  }
  expect(ports[0] == ports[1] && ports[0] > 0 && ports[0] <= UINT16_MAX, "the port stays the same");
}

void connects_in_either_order(Side& side) {
  Memory& memory = side.add_memory(64);
  for (const bool first_is_early : {true, false}) {
    const bool is_early = side.is_first() == first_is_early;
    if (!is_early) side.meet();
    const ChannelHandle channel = side.create(side.describe(first_is_early ? "a" : nullptr));
    if (is_early) {
      expect_result(Side::settle({&channel, 1}, 0.1), HCOMM_CHANNEL_STATUS_CONNECTING,
                    "the status of a channel with no peer yet");
      side.meet();
    }
    expect_result(Side::settle({&channel, 1}), HCOMM_CHANNEL_STATUS_READY, "the channel's status");
    expect_round_trip(side, channel, memory, first_is_early ? 10 : 20);
  }
}

void tells_channels_apart(Side& side) {
  side.add_memory(8);
  const std::string stem(HCOMM_CHANNEL_NAME_MAX_LEN - 1, 'n');
  std::array<ChannelHandle, Side::kNotifyCount> channels{};
  for (size_t turn = 0; turn < channels.size(); ++turn) {
    const size_t i = side.is_first() ? turn : channels.size() - 1 - turn;
    channels[i] = side.create(side.describe(text(stem, i).c_str()));
  }
  expect_result(Side::settle(channels), HCOMM_CHANNEL_STATUS_READY, "the channels' status");
  for (size_t i = 0; i < channels.size(); ++i) record(channels[i], i);
  for (size_t i = 0; i < channels.size(); ++i) wait(channels[i], i);
  for (const ChannelHandle channel : channels) fence(channel);
}

void refuses_another_name(Side& side) {
  Memory& memory = side.add_memory(64);
  const ChannelHandle first = side.create(side.describe(side.is_first() ? "secret" : "guess"));
  expect(Side::settle({&first, 1}, 0.3) != HCOMM_CHANNEL_STATUS_READY,
         "channels with different names do not connect");
  side.meet();
  const ChannelHandle channel = side.is_first() ? first : side.create(side.describe("secret"));
  expect_result(Side::settle({&channel, 1}), HCOMM_CHANNEL_STATUS_READY,
                "the status once the right peer has come");
  expect_round_trip(side, channel, memory, 0);
}

void writes_and_reads_exact_ranges(Side& side) {
  constexpr size_t kMargin = 3;
  constexpr std::array<size_t, 7> kSizes{1, 7, 64, 4095, 4097, 65537, 300001};
  Memory& source = side.add_memory(kSizes.back() + 1);
  Memory& target = side.add_memory(kSizes.back() + 2 * kMargin);
  const ChannelHandle channel = side.connect();
  for (const bool reads : {false, true}) {
    for (const size_t bytes : kSizes) {
      fill(source.local() + 1, bytes, bytes + (side.is_first() ? 1 : 0));
      std::memset(target.local(), 0, target.bytes.size());
      record(channel, 1);
      wait(channel, 1);
      if (reads) {
        expect_success(HcommReadNbi(channel, target.local() + kMargin, source.remote + 1, bytes),
                       "readNbi");
      } else {
        write(channel, target.remote + kMargin, source.local() + 1, bytes);
      }
      fence(channel);
      record(channel, 0);
      wait(channel, 0);
      const std::span<const uint8_t> all = target.bytes;
      expect(holds(&all[kMargin], bytes, bytes + (side.is_first() ? 0 : 1)), "the data is right");
      expect(is_zero(all.first(kMargin)) && is_zero(all.subspan(kMargin + bytes)),
             "nothing beside the range has changed");
      fence(channel);
    }
  }
}

void moves_much_both_ways(Side& side) {
  Memory& memory = side.add_memory(2 * ((9 << 20) + 1));  // Some devices stop at 8 MiB.
  expect_round_trip(side, side.connect(), memory, 0);
}

void needs_no_help_from_the_target(Side& side) {
  constexpr size_t kBytes = 1 << 20;
  Memory& memory = side.add_memory(2 * kBytes);
  const ChannelHandle channel = side.connect();
  if (side.is_first()) {
    fill(memory.local(), kBytes, 5);
    write(channel, memory.remote, memory.local(), kBytes);
    fence(channel);
    std::memset(memory.local(), 0, kBytes);
    expect_success(HcommReadNbi(channel, memory.local() + kBytes, memory.remote, kBytes),
                   "readNbi");
    fence(channel);
    expect(holds(memory.local() + kBytes, kBytes, 5), "a fenced write can be read back");
  }
}

void notifies_after_earlier_writes(Side& side) {
  constexpr size_t kWrites = 2000;  // More than a queue holds.
  constexpr size_t kBytes = 100;
  Memory& memory = side.add_memory(kWrites * kBytes);
  const ChannelHandle channel = side.connect();
  if (side.is_first()) {
    fill(memory.local(), memory.bytes.size(), 9);
    for (size_t at = 0; at < memory.bytes.size(); at += kBytes) {
      write(channel, memory.remote + at, memory.local() + at, kBytes);
    }
    record(channel, 1);
    side.meet();  // What is posted must travel without a fence.
    fence(channel);
  } else {
    wait(channel, 1);
    expect(holds(memory.local(), memory.bytes.size(), 9), "all earlier writes have arrived");
    side.meet();
  }
}

/// A network that reorders may well get one notification right.
void notifies_in_order_every_time(Side& side) {
  constexpr size_t kRounds = 50;
  constexpr size_t kBytes = 64;
  Memory& memory = side.add_memory(2 * kBytes);
  const ChannelHandle channel = side.connect();
  for (size_t round = 0; round < kRounds; ++round) {
    const size_t seed = 2 * round;
    fill(memory.local(), kBytes, seed + (side.is_first() ? 1 : 0));
    for (size_t at = 0; at < kBytes; at += kBytes / 4) {
      write(channel, memory.remote + kBytes + at, memory.local() + at, kBytes / 4);
    }
    record(channel, 0);
    wait(channel, 0);
    expect(holds(memory.local() + kBytes, kBytes, seed + (side.is_first() ? 0 : 1)),
           "all earlier writes have arrived");
    fence(channel);
    record(channel, 1);
    wait(channel, 1);
  }
  fence(channel);
}

void counts_notifications(Side& side) {
  constexpr std::array<uint32_t, 6> kIndices{0, 0, 3, 1, 3, 0};
  side.add_memory(8);
  const ChannelHandle channel = side.connect();
  for (const uint32_t index : kIndices) record(channel, index);
  fence(channel);
  for (const uint32_t index : kIndices) wait(channel, index);
  const auto start = Clock::now();
  expect_result(HcommChannelNotifyWait(channel, 0, 1), HCCL_E_TIMEOUT, "one wait too many");
  expect(Clock::now() - start > 900ms && Clock::now() - start < 5s, "the timeout is in seconds");
  side.meet();
  record(channel, 2);
  wait(channel, 2);
  fence(channel);
}

void refuses_bad_notify_arguments(Side& side) {
  constexpr uint32_t kBad = Side::kNotifyCount;
  Memory& memory = side.add_memory(64);
  const ChannelHandle channel = side.connect();
  expect_result(HcommChannelNotifyRecord(channel, kBad), HCCL_E_PARA, "recording a bad index");
  expect_result(HcommWriteWithNotifyNbi(channel, memory.remote, memory.local(), 8, kBad),
                HCCL_E_PARA, "writing with a bad index");
  expect_result(HcommChannelNotifyWait(channel, kBad, 1), HCCL_E_PARA, "waiting for a bad index");
  expect_result(HcommChannelNotifyWait(channel, 0, 0), HCCL_E_PARA, "waiting for 0 seconds");
  expect_round_trip(side, channel, memory, 0);
}

void takes_a_thread_argument(Side& side) {
  constexpr ThreadHandle kThread = 0;
  Memory& memory = side.add_memory(32);
  uint8_t* local = memory.local();
  fill(local, 8, 1);
  const ChannelHandle channel = side.connect();
  expect_success(HcommWriteNbiOnThread(kThread, channel, memory.remote + 8, local, 8), "write");
  expect_success(HcommWriteWithNotifyNbiOnThread(kThread, channel, memory.remote + 16, local, 8, 1),
                 "write with notify");
  expect_success(HcommReadNbiOnThread(kThread, channel, local + 24, memory.remote, 8), "read");
  expect_success(HcommChannelNotifyRecordOnThread(kThread, channel, 2), "record");
  expect_success(HcommChannelFenceOnThread(kThread, channel), "fence");
  expect_success(HcommChannelNotifyWaitOnThread(kThread, channel, 1, kSeconds), "wait");
  expect_success(HcommChannelNotifyWaitOnThread(kThread, channel, 2, kSeconds), "wait");
  for (const size_t at : {8, 16, 24}) expect(holds(local + at, 8, 1), "the data is right");
}

void serves_channels_from_several_threads(Side& side) {
  side.add_memory(8);
  const ChannelHandle question = side.connect(side.describe("question"));
  const ChannelHandle answer = side.connect(side.describe("answer"));
  if (side.is_first()) {
    const std::jthread waiter([&] {
      expect_success(HcommChannelNotifyWait(answer, 0, kSeconds),
                     "notifyWait, while another thread uses another channel");
    });
    std::this_thread::sleep_for(100ms);
    record(question, 0);
    fence(question);
  } else {
    wait(question, 0);
    record(answer, 0);
    fence(answer);
  }
}

void exports_and_imports(Side& side) {
  Memory& memory = side.add_memory(4096);
  void* blob = nullptr;
  uint32_t bytes = 0;
  expect_success(HcommMemExport(side.endpoint(), memory.handle, &blob, &bytes), "memoryExport");
  const std::string theirs = side.trade({static_cast<const char*>(blob), bytes});
  CommMem imported{};
  expect_success(HcommMemImport(side.endpoint(), theirs.data(), theirs.size(), &imported),
                 "memoryImport");
  expect(imported.addr == memory.remote && imported.size == memory.bytes.size(),
         "importing gives the owner's address and size");
  HcommChannelDesc desc = side.describe("listed");
  desc.exchangeAllMems = false;
  desc.memHandles = &memory.handle;
  desc.memHandleNum = 1;
  expect_round_trip(side, side.connect(desc), memory, 0);
  expect(HcommMemImport(side.endpoint(), theirs.data(), 1, &imported) != HCCL_SUCCESS,
         "a cut description is refused");
  expect_success(HcommMemUnimport(side.endpoint(), theirs.data(), theirs.size()), "memoryUnimport");
}

void stays_inside_registered_memory(Side& side) {
  constexpr size_t kBytes = 4096;
  Memory& target = side.add_memory(kBytes);
  Memory& source = side.add_memory(2 * kBytes);
  std::vector<uint8_t> unregistered(kBytes);
  uint8_t* remote_unregistered = side.trade_value(unregistered.data());
  fill(source.local(), source.bytes.size(), 0);
  uint8_t* from = source.local();

  // A refusal may end a channel, so each has its own.
  int channels = 0;
  const auto refused = [&](const char* what, auto operation, void* to, void* out_of, size_t bytes) {
    const ChannelHandle channel = side.connect(side.describe(text(++channels).c_str()));
    side.meet();
    if (side.is_first()) {
      expect_refusal(channel, what, [&] { return operation(channel, to, out_of, bytes); });
    }
    side.meet();
  };
  refused("a write past the end fails", HcommWriteNbi, target.remote + 1, from, kBytes);
  refused("a write before the start fails", HcommWriteNbi, target.remote - 1, from, 2);
  refused("a size that wraps around fails", HcommWriteNbi, target.remote + 8, from + 8, -4);
  refused("a write to unregistered memory fails", HcommWriteNbi, remote_unregistered, from, 8);
  refused("a write from unregistered memory fails", HcommWriteNbi, target.remote,
          unregistered.data(), 8);
  refused("a read of unregistered memory fails", HcommReadNbi, from, remote_unregistered, 8);
  refused("a read into unregistered memory fails", HcommReadNbi, unregistered.data(), source.remote,
          8);
  expect(is_zero(target.bytes) && is_zero(unregistered) && holds(from, 2 * kBytes, 0),
         "refused transfers change nothing");
}

void forgets_unregistered_memory(Side& side) {
  Memory& memory = side.add_memory(64);
  const ChannelHandle channel = side.connect();
  side.is_first() ? fill(memory.local(), 64, 0) : side.unregister(memory);
  side.meet();
  if (side.is_first()) {
    expect_refusal(channel, "a write to memory that was unregistered fails",
                   [&] { return HcommWriteNbi(channel, memory.remote, memory.local(), 64); });
  }
  side.meet();
  expect(side.is_first() || is_zero(memory.bytes), "memory that was unregistered is untouched");
}

void reports_a_dead_peer(Side& side) {
  Memory& memory = side.add_memory(64);
  const ChannelHandle channel = side.connect();
  if (!side.is_first()) {
    record(channel, 0);
    fence(channel);
  }
  side.kill_second();
  const auto start = Clock::now();
  expect_refusal(channel, "a write to a dead peer fails",
                 [&] { return HcommWriteNbi(channel, memory.remote, memory.local(), 64); });
  expect(Clock::now() - start < 2s, "a write to a dead peer fails within 2 seconds");
  wait(channel, 0);  // It was sent in time.
}

}  // namespace

std::span<const Check> checks() {
  static constexpr std::array kChecks{
      Check{"keeps its port", keeps_its_port},
      Check{"connects in either order", connects_in_either_order},
      Check{"tells channels apart", tells_channels_apart},
      Check{"refuses another name", refuses_another_name},
      Check{"writes and reads exact ranges", writes_and_reads_exact_ranges},
      Check{"moves much both ways", moves_much_both_ways},
      Check{"needs no help from the target", needs_no_help_from_the_target},
      Check{"notifies after earlier writes", notifies_after_earlier_writes},
      Check{"notifies in order every time", notifies_in_order_every_time},
      Check{"counts notifications", counts_notifications},
      Check{"refuses bad notify arguments", refuses_bad_notify_arguments},
      Check{"takes a thread argument", takes_a_thread_argument},
      Check{"serves channels from several threads", serves_channels_from_several_threads},
      Check{"exports and imports", exports_and_imports},
      Check{"stays inside registered memory", stays_inside_registered_memory},
      Check{"forgets unregistered memory", forgets_unregistered_memory},
      Check{"reports a dead peer", reports_a_dead_peer},
  };
  return kChecks;
}

}  // namespace sparsel::net::conformance
