#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <random>
#include <thread>

#include "ranks.h"

namespace sparsel::net {
namespace {

using Values = std::vector<uint32_t>;

// The sanitizers would spend most of their time in the two loops that make the data.
#define UNWATCHED __attribute__((no_sanitize("address", "thread", "undefined")))

/// What `from` gives `to` in one call. No two values of a test are likely to be equal.
UNWATCHED Values values(size_t count, int from, int to, uint32_t seed) {
  Values result(count);
  uint32_t next = (seed * 131 + from) * 2654435761U + to * 40503U;
  uint32_t* data = result.data();
  for (size_t i = 0; i < count; ++i) data[i] = next += 2246822519U;
  return result;
}

UNWATCHED Values sum_of_all(int size, size_t count, int to, uint32_t seed) {
  Values sum(count);
  uint32_t* data = sum.data();
  for (int rank = 0; rank < size; ++rank) {
    const Values term = values(count, rank, to, seed);
    const uint32_t* addend = term.data();
    for (size_t i = 0; i < count; ++i) data[i] += addend[i];
  }
  return sum;
}

/// One buffer for each rank.
struct Lists {
  template <class Make>
  Lists(int size, const Make& make) {
    all.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
      outputs.push_back(bytes_of(all.emplace_back(make(rank))));
      inputs.emplace_back(outputs.back());
    }
  }

  std::vector<Values> all;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
};

constexpr int kKinds = 10;

/// Runs one call of `count` values, with uneven splits where it takes them. Returns if it was
/// right.
bool is_right(Group& group, int kind, size_t count, uint32_t seed) {
  const int me = group.rank();
  const int size = group.size();
  const int root = static_cast<int>(seed % size);
  const auto split = [&](int from, int to) { return count * ((from + 2 * to + seed) % 4) / 3; };
  const auto piece = [&](int from, int to) { return values(split(from, to), from, to, seed); };
  const auto lists = [&](const std::function<Values(int)>& make) { return Lists(size, make); };
  const auto room_for = [&](int to) {
    return lists([&](int from) { return Values(split(from, to)); });
  };
  const auto all_for = [&](int to) { return lists([&](int from) { return piece(from, to); }).all; };
  Values data = values(count, me, 0, seed);

  switch (kind) {
    case 0:
      group.all_reduce(bytes_of(data), DType::kInt32, Reduction::kSum);
      return data == sum_of_all(size, count, 0, seed);
    case 1:
      group.reduce(bytes_of(data), DType::kInt32, Reduction::kSum, root);
      return data == (me == root ? sum_of_all(size, count, 0, seed) : values(count, me, 0, seed));
    case 2:
      group.broadcast(bytes_of(data), root);
      return data == values(count, root, 0, seed);
    case 3: {
      const Lists got = room_for(me);
      group.all_to_all(lists([&](int to) { return piece(me, to); }).inputs, got.outputs);
      return got.all == all_for(me);
    }
    case 4: {
      const Lists got = room_for(0);
      data = piece(me, 0);
      group.all_gather(bytes_of(data), got.outputs);
      return got.all == all_for(0);
    }
    case 5: {
      const Lists got = room_for(root);
      data = piece(me, root);
      group.gather(bytes_of(data), me == root ? got.outputs : std::vector<Output>(), root);
      return me != root || got.all == all_for(root);
    }
    case 6:
      data.resize(split(root, me));
      group.scatter(lists([&](int to) { return piece(me, to); }).inputs, bytes_of(data), root);
      return data == piece(root, me);
    case 7:
      data.resize(split(0, me));
      group.reduce_scatter(lists([&](int to) { return values(split(0, to), me, to, seed); }).inputs,
                           bytes_of(data), DType::kInt32, Reduction::kSum);
      return data == sum_of_all(size, data.size(), me, seed);
    case 8: {
      if (size == 1) return true;
      const int previous = (me + size - 1) % size;
      Values got(count);
      const auto sent = group.send(bytes_of(data), (me + 1) % size, seed);
      const int sender = group.wait(*group.receive(bytes_of(got), previous, seed));
      group.wait(*sent);
      return sender == previous && got == values(count, previous, 0, seed);
    }
    default:
      group.barrier();
      return true;
  }
}

TEST(Collectives, AreRightAtEverySizeOfMessageAndGroup) {
  for (const int size : {1, 2, 3, 5}) {
    run_group(size, [](Group& group) {
      // Empty, within a vector, around the change of algorithm, and of several blocks.
      for (const size_t count : {0, 1, 17, 2048, 2049, 8193, group.size() < 5 ? 330001 : 40001}) {
        for (int kind = 0; kind < kKinds; ++kind) {
          ASSERT_TRUE(is_right(group, kind, count, count + kind)) << kind << " of " << count;
        }
      }
    });
  }
}

TEST(Collectives, AreRightBeyondTheCache) {
  run_group(2, [](Group& group) { EXPECT_TRUE(is_right(group, 3, 1000001, 1)); });
}

TEST(Collectives, SurviveALongRandomMix) {
  const char* setting = std::getenv("SPARSEL_TEST_CALLS");
  const long calls = setting == nullptr ? 300 : std::strtol(setting, nullptr, 10);
  run_group(ranks_or(3), [&](Group& group) {
    std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): the ranks must draw alike
    for (long call = 0; call < calls; ++call) {
      const int kind = static_cast<int>(random() % kKinds);
      const uint32_t bits = random() % 200 == 0 ? 18 : random() % 13;
      const size_t count = random() % (1U << bits);
      ASSERT_TRUE(is_right(group, kind, count, random())) << "call " << call;
    }
  });
}

TEST(Collectives, AllowInputsToOverlapOutputs) {
  run_group(3, [](Group& group) {
    constexpr size_t kCount = 300000;  // More than a pipe holds.
    const int me = group.rank();
    const auto mine = [&] { return Lists(3, [&](int to) { return values(kCount, me, to, 1); }); };

    Lists both = mine();
    group.all_to_all(both.inputs, both.outputs);
    for (int from = 0; from < 3; ++from) EXPECT_TRUE(both.all[from] == values(kCount, from, me, 1));

    for (const int place : {0, me}) {
      both = mine();
      group.reduce_scatter(both.inputs, both.outputs[place], DType::kInt32, Reduction::kSum);
      EXPECT_TRUE(both.all[place] == sum_of_all(3, kCount, me, 1));

      both = mine();
      both.all[place].assign(kCount, me);
      group.all_gather(both.inputs[place], both.outputs);
      for (int from = 0; from < 3; ++from) EXPECT_TRUE(both.all[from] == Values(kCount, from));
    }
  });
}

template <class T>
T reduced(Group& group, std::vector<T> by_rank, Reduction reduction, size_t count = 37) {
  std::vector<T> data(count, by_rank[group.rank()]);
  group.all_reduce(bytes_of(data), dtype_of<T>(), reduction);
  const Output bytes = bytes_of(data);
  EXPECT_TRUE(std::equal(bytes.begin() + sizeof(T), bytes.end(), bytes.begin())) << "lanes differ";
  return data[0];
}

TEST(Reductions, FollowTheirContract) {
  using enum Reduction;
  run_group(3, [](Group& group) {
    for (const size_t count : {1, 100000}) {  // In rank order, whatever the algorithm.
      EXPECT_EQ(reduced<float>(group, {1, 1e8F, -1e8F}, kSum, count), 0);
      EXPECT_EQ(reduced<float>(group, {1e8F, -1e8F, 1}, kSum, count), 1);
    }
    // 256 + 1 + 1 and 2048 + 1 + 1, where adding in the half type would lose both ones.
    EXPECT_EQ(reduced<BFloat16>(group, {{0x4380}, {0x3F80}, {0x3F80}}, kSum).bits, 0x4381);
    EXPECT_EQ(reduced<Float16>(group, {{0x6800}, {0x3C00}, {0x3C00}}, kSum).bits, 0x6801);
    EXPECT_EQ(reduced<double>(group, {1, 2, 6}, kMean), 3);
    EXPECT_THROW(reduced<uint8_t>(group, {200, 200, 200}, kMean), std::invalid_argument);
    EXPECT_EQ(reduced<int32_t>(group, {INT32_MAX, 1, 0}, kSum), INT32_MIN);
    EXPECT_EQ(reduced<int64_t>(group, {-3, int64_t{1} << 40, 5}, kProduct),
              -15 * (int64_t{1} << 40));
    EXPECT_EQ(reduced<int8_t>(group, {3, -100, 5}, kMin), -100);
    EXPECT_EQ(reduced<uint8_t>(group, {3, 200, 5}, kMax), 200);
    EXPECT_EQ(reduced<int32_t>(group, {7, 13, 5}, kAnd), 5);
    EXPECT_EQ(reduced<int32_t>(group, {1, 256, 5}, kOr), 261);
    EXPECT_EQ(reduced<int32_t>(group, {1, 3, 6}, kXor), 4);
    for (int place = 0; place < 3; ++place) {
      std::vector<float> with_nan{1, 2, 3};
      with_nan[place] = NAN;
      EXPECT_TRUE(std::isnan(reduced(group, with_nan, kMin)));
      EXPECT_TRUE(std::isnan(reduced(group, with_nan, kMax)));
    }
    std::vector<uint8_t> flags{1, static_cast<uint8_t>(group.rank() == 1), 0};
    group.all_reduce(bytes_of(flags), DType::kBool, kSum);
    EXPECT_EQ(flags, (std::vector<uint8_t>{1, 1, 0}));
  });
}

TEST(Messages, MatchByTagAndKeepTheirOrder) {
  run_group(2, [](Group& group) {
    std::vector<Values> sent{values(500000, 0, 0, 1), values(3, 0, 0, 2), values(9, 0, 0, 3), {}};
    const std::vector<int> tags{7, 7, -1, 8};
    if (group.rank() == 0) {
      for (size_t i = 0; i < sent.size(); ++i)
        group.wait(*group.send(bytes_of(sent[i]), 1, tags[i]));
      return;  // What was sent outlasts its sender.
    }
    for (const size_t i : {3, 2, 0, 1}) {
      Values got(sent[i].size());
      EXPECT_EQ(group.wait(*group.receive(bytes_of(got), 0, tags[i])), 0);
      EXPECT_TRUE(got == sent[i]) << i;
    }
  });
}

TEST(Large, MessagesWaitForTheirReceive) {
  run_group(2, [](Group& group) {
    std::vector<uint8_t> data(120 << 20, group.rank());
    std::shared_ptr<Message> message;
    if (group.rank() == 1) {
      message = group.send(bytes_of(data), 0, 0);
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      EXPECT_FALSE(group.is_done(*message));
    }
    group.barrier();
    if (group.rank() == 0) message = group.receive(bytes_of(data), 1, 0);
    group.wait(*message);
    EXPECT_EQ(std::memchr(data.data(), 0, data.size()), nullptr);
  });
}

TEST(Messages, ComeFromAnyRankAndPassCollectives) {
  run_group(3, [](Group& group) {
    std::vector<Values> got(2, Values(1));
    std::vector<std::shared_ptr<Message>> posted;
    if (group.rank() == 0) {
      for (Values& one : got) posted.push_back(group.receive(bytes_of(one), Group::kAnyRank, 0));
      EXPECT_FALSE(group.is_done(*posted[0]));
    }
    group.barrier();
    Values own(1, 10 * group.rank());
    if (group.rank() != 0) group.wait(*group.send(bytes_of(own), 0, 0));
    for (size_t i = 0; i < posted.size(); ++i) {
      const int sender = group.wait(*posted[i]);
      EXPECT_EQ(got[i][0], 10U * sender);
    }
    EXPECT_TRUE(group.rank() != 0 || got[0][0] + got[1][0] == 30);
  });
}

TEST(Group, RefusesBadArgumentsAndGoesOn) {
  run_group(2, [](Group& group) {
    std::vector<float> data(3, 1);
    const Output bytes = bytes_of(data);
    using Refusal = std::invalid_argument;
    EXPECT_THROW(group.broadcast(bytes, 2), Refusal);
    EXPECT_THROW(group.all_reduce(bytes, DType::kFloat64, Reduction::kSum), Refusal);
    EXPECT_THROW(group.all_reduce(bytes, DType::kFloat32, Reduction::kXor), Refusal);
    EXPECT_THROW(group.all_gather(bytes, {&bytes, 1}), Refusal);
    EXPECT_THROW(group.all_gather(bytes.first(4), std::vector{bytes, bytes}), Refusal);
    EXPECT_THROW(group.send(bytes, group.rank(), 0), Refusal);
    EXPECT_THROW(group.receive(bytes, -2, 0), Refusal);
    group.all_reduce(bytes, DType::kFloat32, Reduction::kSum);
    EXPECT_EQ(data[2], 2);
  });
}

TEST(Group, GivesUpTheCoreWhileItWaits) {
  run_group(2, [](Group& group) {
    group.barrier();
    if (group.rank() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(500));
    const std::clock_t before = std::clock();
    group.barrier();
    EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 4);
  });
}

}  // namespace
}  // namespace sparsel::net
