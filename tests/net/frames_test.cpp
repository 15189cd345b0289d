// Fuzzes the frame parser. Under ASan, any byte that it touches outside a region ends the test.
#include "common/frames.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <random>

namespace sparsel::net {
namespace {

constexpr uint32_t kNotifyCount = 3;
constexpr uint64_t kKey = 0x1234;
constexpr size_t kRegionBytes = 200;
constexpr size_t kMargin = 32;

/// Plays back bytes in pieces of random sizes, and then ends. Takes what is sent in the same way.
class ScriptedPipe final : public Pipe {
 public:
  ScriptedPipe(std::vector<std::byte> script, std::mt19937_64& random)
      : script_(std::move(script)), random_(random) {}

  size_t send(std::span<const iovec> parts) override {
    std::vector<std::byte> room(is_stuck ? 0 : random_() % 300);
    const size_t taken = gather_into(room, parts);
    sent.insert(sent.end(), room.begin(), room.begin() + taken);
    return taken;
  }

  size_t receive(std::span<std::byte> into) override {
    if (played_ == script_.size()) fail_closed();
    const size_t bytes = std::min({into.size(), script_.size() - played_, random_() % 80});
    std::copy_n(script_.begin() + played_, bytes, into.begin());
    played_ += bytes;
    return bytes;
  }

  std::optional<pollfd> arm(size_t /*readable*/, bool /*writable*/) override { return {}; }

  bool is_stuck = false;
  std::vector<std::byte> sent;

 private:
  std::vector<std::byte> script_;
  size_t played_ = 0;
  std::mt19937_64& random_;
};

constexpr std::byte kPrivate{0xA5};

struct Target {
  Target() {
    std::fill_n(memory.begin() + kMargin, kRegionBytes, std::byte{});
    registry.add({COMM_MEM_TYPE_HOST, &memory[kMargin], kRegionBytes}, {kKey, 0, nullptr});
  }

  uint64_t address(size_t offset) const {
    return reinterpret_cast<uint64_t>(&memory[kMargin]) + offset;
  }

  /// Returns the error that ends the connection.
  HcommResult serve(ScriptedPipe& pipe, bool has_read = false) {
    Framer framer(pipe, registry, completions);
    if (has_read) {
      completions.reserve();
      framer.request({.is_read = true, .bytes = 16, .local = address(0), .remote = 8});
    }
    return guarded([&] {
      while (true) framer.step();
    });
  }

  bool kept_its_margins() const {
    return std::count(memory.begin(), memory.begin() + kMargin, kPrivate) == kMargin &&
           std::count(memory.end() - kMargin, memory.end(), kPrivate) == kMargin;
  }

  std::vector<std::byte> memory = std::vector(kRegionBytes + 2 * kMargin, kPrivate);
  Registry registry;
  Completions completions{kNotifyCount};
};

void append(std::vector<std::byte>& script, const Frame& frame, size_t payload) {
  const auto header = std::as_bytes(std::span(&frame, 1));
  for (const std::byte byte : header) script.push_back(byte);
  script.resize(script.size() + payload, std::byte{1});
}

// NOLINTBEGIN(bugprone-random-generator-seed): tests repeat.

TEST(Frames, ThatAreMalformedOrOversizedEndTheConnection) {
  std::mt19937_64 random(1);
  Target target;
  const std::vector<std::pair<Frame, HcommResult>> cases{
      {{0, kNoNotify, kKey, target.address(0), 8}, HCCL_E_REMOTE},
      {{Frame::kAnswer, kNoNotify, 0, 0, 8}, HCCL_E_REMOTE},
      {{Frame::kWrite, kNotifyCount, kKey, target.address(0), 8}, HCCL_E_REMOTE},
      {{Frame::kWrite, 0, kKey + 1, target.address(0), 8}, HCCL_E_NOT_FOUND},
      {{Frame::kWrite, 0, kKey, target.address(1), kRegionBytes}, HCCL_E_NOT_FOUND},
      {{Frame::kWrite, 0, kKey, target.address(8), UINT64_MAX - 3}, HCCL_E_NOT_FOUND},
      {{Frame::kRead, kNoNotify, kKey, target.address(0) - 1, 8}, HCCL_E_NOT_FOUND},
  };
  const std::vector<std::byte> before = target.memory;
  for (const auto& [frame, error] : cases) {
    std::vector<std::byte> script;
    append(script, frame, 300);
    ScriptedPipe pipe(script, random);
    EXPECT_EQ(target.serve(pipe), error);
    EXPECT_TRUE(target.memory == before && pipe.sent.empty());
  }
}

TEST(Frames, CannotPileUpAnswers) {
  std::mt19937_64 random(2);
  Target target;
  std::vector<std::byte> script;
  for (size_t i = 0; i <= kQueueDepth; ++i) {
    append(script, {Frame::kRead, kNoNotify, kKey, target.address(0), 8}, 0);
  }
  ScriptedPipe pipe(script, random);
  pipe.is_stuck = true;
  EXPECT_EQ(target.serve(pipe), HCCL_E_REMOTE);
}

TEST(Frames, SurviveFuzzing) {
  const char* setting = std::getenv("SPARSEL_TEST_CALLS");
  const long rounds = setting == nullptr ? 5000 : std::strtol(setting, nullptr, 10);
  std::mt19937_64 random(3);
  long played_to_the_end = 0;
  for (long round = 0; round < rounds; ++round) {
    Target target;
    const auto near = [&](uint64_t edge) { return edge + random() % 5 - 2; };
    std::vector<std::byte> script;
    for (uint64_t frames = 1 + random() % 6; frames > 0; --frames) {
      const size_t offset = random() % kRegionBytes;
      Frame frame{static_cast<uint32_t>(1 + random() % 2), static_cast<uint32_t>(random() % 4 - 1),
                  kKey, target.address(offset), random() % (kRegionBytes - offset + 1)};
      switch (random() % 20) {
        case 0:
          frame.address = near(target.address(0));
          break;
        case 1:
          frame.bytes = near(kRegionBytes - offset);
          break;
        case 2:
          frame.bytes = near(-frame.address);
          break;
        case 3:
          frame.bytes = near(0);
          break;
        case 4:
          frame = {Frame::kAnswer, kNoNotify, 0, 0, near(16)};
          break;
        default:
          break;
      }
      append(script, frame, frame.kind == Frame::kRead ? 0 : frame.bytes % 1000);
    }
    for (uint64_t flips = random() % 3; flips > 0; --flips) {
      script[random() % script.size()] ^= std::byte(1U << random() % 8);
    }
    ScriptedPipe pipe(script, random);
    const HcommResult end = target.serve(pipe, random() % 2 == 0);
    ASSERT_TRUE(end == HCCL_E_NETWORK || end == HCCL_E_REMOTE || end == HCCL_E_NOT_FOUND) << round;
    ASSERT_TRUE(target.kept_its_margins()) << round;
    played_to_the_end += end == HCCL_E_NETWORK ? 1 : 0;
  }
  EXPECT_GT(played_to_the_end, rounds / 10);  // Else it never gets past the first check.
  EXPECT_LT(played_to_the_end, rounds * 9 / 10);
}

// NOLINTEND(bugprone-random-generator-seed)

}  // namespace
}  // namespace sparsel::net
