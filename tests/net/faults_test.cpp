#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <optional>
#include <set>
#include <thread>

#include "ranks.h"

namespace sparsel::net {
namespace {

using namespace std::chrono_literals;

void sum(Group& group, std::vector<float>& data) {
  group.all_reduce(bytes_of(data), DType::kFloat32, Reduction::kSum);
}

void sum(Group& group, size_t count) {
  std::vector<float> data(count);
  sum(group, data);
}

void receive_from(Group& group, int peer) {
  std::vector<float> data(1);
  group.wait(*group.receive(bytes_of(data), peer, 0));
}

constexpr int kVictim = 2;

/// Kills rank 2 while `dying` runs on it and `surviving` on the others.
void expect_death_is_noticed(const std::function<void(Group&)>& surviving,
                             const std::function<void(Group&)>& dying) {
  const auto body = [&](GroupOptions& options) {
    Group group(options);
    group.barrier();
    if (group.rank() == kVictim) {
      std::thread([] {
        std::this_thread::sleep_for(100ms);
        kill(getpid(), SIGKILL);
      }).detach();
      dying(group);
      while (true) pause();
    }
    const Stopwatch watch;
    EXPECT_PRED2(contains, failure_of([&] { surviving(group); }), "lost the connection to rank 2");
    EXPECT_LT(watch.seconds(), 2.1);
    EXPECT_PRED2(contains, failure_of([&] { group.barrier(); }), "rank 2");
  };
  run_ranks(ranks_or(4), body, kVictim);
}

std::set<std::filesystem::path> files_in_dev_shm() {
  std::set<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/shm")) files.insert(entry);
  return files;
}

TEST(KilledPeer, IsNamedByAllInTheMiddleOfACollectiveAndLeavesNoFile) {
  const auto forever = [](Group& group) {
    while (true) sum(group, 200000);
  };
  const auto leaves_a_file = [&] {
    const auto before = files_in_dev_shm();
    expect_death_is_noticed(forever, forever);
    return !std::ranges::includes(before, files_in_dev_shm());
  };
  // Other programs use the folder too. A file of ours would be there each time.
  EXPECT_FALSE(leaves_a_file() && leaves_a_file() && leaves_a_file());
}

TEST(KilledPeer, IsNamedByRanksThatWaitOnlyForOthers) {
  const auto in_a_chain = [](Group& group) {
    receive_from(group, group.rank() == group.size() - 1 ? Group::kAnyRank : group.rank() + 1);
  };
  expect_death_is_noticed(in_a_chain, [](Group&) {});
}

TEST(KilledPeer, IsNamedWhileAnotherRankIsLate) {
  const auto body = [](GroupOptions& options) {
    Group group(options);
    group.barrier();
    if (group.rank() == kVictim) {
      ualarm(100000, 0);  // Ends it, once it has said all that it has to say.
      group.barrier();
    }
    if (group.rank() == 0) {
      const Stopwatch watch;
      EXPECT_PRED2(contains, failure_of([&] { group.barrier(); }), "lost the connection to rank 2");
      EXPECT_LT(watch.seconds(), 2.1);
    } else {
      EXPECT_PRED2(contains, failure_of([&] { receive_from(group, 0); }), "rank 2");
    }
  };
  run_ranks(ranks_or(3), body, kVictim);
}

TEST(StoppedPeer, EndsInTheTimeout) {
  for (const bool in_a_collective : {true, false}) {
    const auto body = [&](GroupOptions& options) {
      Group group(options);
      group.barrier();
      options.all_gather("");
      if (group.rank() == 1) raise(SIGSTOP);
      const Stopwatch watch;
      std::vector<float> data(1000000);
      group.set_timeout(400ms);
      const std::string failure = failure_of([&] {
        in_a_collective ? sum(group, data)
                        : void(group.wait(*group.receive(bytes_of(data), 1, 0), 400ms));
      });
      EXPECT_EQ(failure,
                "timed out after 400 ms of waiting for rank 1; raise the timeout if that is only "
                "slowness");
      EXPECT_GE(watch.seconds(), 0.4);
    };
    run_ranks(2, body, 1);
  }
}

TEST(InterruptedWait, LeavesAMessageInProgressButFailsACollective) {
  run_ranks(2, [](GroupOptions& options) {
    bool gives_up = false;
    options.while_waiting = [&] {
      if (gives_up) throw GroupError("no more patience");
    };
    Group group(options);
    gives_up = options.rank == 0;
    std::vector<float> data{static_cast<float>(group.rank())};
    if (group.rank() == 0) {
      const auto message = group.receive(bytes_of(data), 1, 0);
      EXPECT_EQ(failure_of([&] { group.wait(*message); }), "no more patience");
      options.all_gather("");
      gives_up = false;
      group.wait(*message);
      EXPECT_EQ(data[0], 1);
      gives_up = true;
      EXPECT_EQ(failure_of([&] { group.barrier(); }), "no more patience");
    } else {
      options.all_gather("");
      group.wait(*group.send(bytes_of(data), 0, 0));
      const auto receive = [&] { group.wait(*group.receive(bytes_of(data), 0, 0)); };
      EXPECT_EQ(failure_of(receive), "rank 0 gave up: no more patience");
    }
  });
}

TEST(DepartedPeer, FailsOnlyTheWorkThatNeedsIt) {
  run_ranks(3, [](GroupOptions& options) {
    std::optional<Group> group(std::in_place, options);
    if (options.rank == 2) group.reset();
    options.all_gather("");
    std::this_thread::sleep_for(200ms);
    std::vector<float> data(1);
    if (options.rank == 0) group->wait(*group->send(bytes_of(data), 1, 0));
    if (options.rank == 1) receive_from(*group, Group::kAnyRank);
    // A failure ends every wait, also that of a sender who has yet to hear that its data arrived.
    options.all_gather("");
    if (options.rank != 1) return;
    EXPECT_EQ(failure_of([&] { receive_from(*group, 2); }), "rank 2 has left the group");
  });
}

TEST(Abort, EndsEveryWait) {
  run_group(2, [](Group& group) {
    if (group.rank() == 0) {
      EXPECT_EQ(failure_of([&] { receive_from(group, 1); }), "rank 1 gave up: enough");
      return;
    }
    const std::jthread other([&] {
      std::this_thread::sleep_for(50ms);
      group.abort("enough");
    });
    EXPECT_EQ(failure_of([&] { group.barrier(); }), "enough");
  });
}

TEST(Disagreement, IsAnErrorOnEveryRankAndChangesNothing) {
  using enum Reduction;
  const std::vector<std::pair<std::string, std::function<void(Group&, Output)>>> odd_calls{
      {"barrier()", [](Group& group, Output) { group.barrier(); }},
      {"broadcast(400000 bytes, root 1)",
       [](Group& group, Output data) { group.broadcast(data, 1); }},
      {"all_reduce(sum, float32, 8 bytes)",
       [](Group& group, Output data) { group.all_reduce(data.first(8), DType::kFloat32, kSum); }},
      {"all_reduce(sum, int32, 400000 bytes)",
       [](Group& group, Output data) { group.all_reduce(data, DType::kInt32, kSum); }},
      {"all_reduce(max, float32, 400000 bytes)",
       [](Group& group, Output data) { group.all_reduce(data, DType::kFloat32, kMax); }},
  };
  for (const auto& odd : odd_calls) {
    run_group(ranks_or(3), [&](Group& group) {
      const std::vector<float> before(100000, 1.0F + group.rank());
      std::vector<float> data = before;
      const std::string failure = failure_of(
          [&] { group.rank() == 1 ? odd.second(group, bytes_of(data)) : sum(group, data); });
      EXPECT_PRED2(contains, failure, "rank 1 calls " + odd.first);
      EXPECT_PRED2(contains, failure, "calls all_reduce(sum, float32, 400000 bytes)");
      EXPECT_TRUE(data == before);
    });
  }
}

TEST(Disagreement, FollowsACallThatOnlyOneRankRefused) {
  run_group(2, [](Group& group) {
    std::vector<float> data(4, 1);
    if (group.rank() == 1) {
      EXPECT_THROW(group.broadcast(bytes_of(data), 2), std::invalid_argument);
    }
    EXPECT_PRED2(contains, failure_of([&] { sum(group, data); }),
                 "rank 1 went on after a call that was refused");
    EXPECT_EQ(data[0], 1);
  });
}

TEST(Disagreement, OnSplitsOrMessagesIsAnError) {
  run_group(2, [](Group& group) {
    std::vector<int32_t> data(4);
    const Output bytes = bytes_of(data);
    const std::vector<Input> inputs{bytes.first(4), bytes.first(4)};
    const std::vector<Output> outputs{bytes.subspan(4, group.rank() == 0 ? 4 : 8), bytes.last(4)};
    EXPECT_PRED2(contains, failure_of([&] { group.all_to_all(inputs, outputs); }),
                 "rank 1 calls all_to_all(giving 4 bytes and expecting 8)");
  });
  for (const char* type : {"int32", "float32"}) {
    run_group(2, [&](Group& group) {
      std::vector<int32_t> data(group.rank() == 0 && type[0] == 'i' ? 2 : 1, group.rank());
      // The sender hears of it during its send, or else in its next call.
      const std::string failure = failure_of([&] {
        if (group.rank() == 0) group.wait(*group.send(bytes_of(data), 1, 5, type));
        group.wait(*group.receive(bytes_of(data), 1 - group.rank(), 5, "int32"));
      });
      EXPECT_PRED2(contains, failure,
                   std::string(type) + " with tag 5, to a receive of 4 bytes of int32");
      EXPECT_EQ(data[0], group.rank());
    });
  }
}

TEST(Settings, ThatAreWrongOnOneRankAreAnErrorOnAll) {
  run_ranks(2, [](GroupOptions& options) {
    const auto failure_with = [&](std::string GroupOptions::* setting, const char* value) {
      GroupOptions changed = options;
      if (options.rank == 1) changed.*setting = value;
      return failure_of([&] { const Group group(changed); });
    };
    EXPECT_PRED2(contains, failure_with(&GroupOptions::interface, "nowhere0"),
                 "rank 1: no interface named 'nowhere0'");
    EXPECT_PRED2(contains, failure_with(&GroupOptions::protocols, "pigeon"),
                 "rank 1: SPARSEL_NET_PROTOCOL names 'pigeon', but the plugins are: ");
    options.protocols = "shm";
    EXPECT_PRED2(contains, failure_with(&GroupOptions::protocols, "tcp"), "no plugin joins it");
  });
}

TEST(KilledPeer, IsNoticedThoughItsForkedChildLives) {
  expect_death_is_noticed([](Group& group) { group.barrier(); },
                          [](Group&) {
                            if (fork() != 0) return;
                            close(STDOUT_FILENO);
                            close(STDERR_FILENO);
                            sleep(3);
                            _exit(0);
                          });
}

TEST(Bundled, NeedsNoAccessToOtherProcesses) {
  run_ranks(2, [](GroupOptions& options) {
    std::vector<sock_filter> program{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    Group group(options);
    std::vector<float> data(1 << 20, 1);
    sum(group, data);
    EXPECT_EQ(data.back(), 2);
  });
}

}  // namespace
}  // namespace sparsel::net
