#include "ranks.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "meeting.h"

namespace sparsel::net {

void run_ranks(int size, const std::function<void(GroupOptions&)>& body, int victim) {
  const Meeting meeting(size);
  std::vector<pid_t> children;
  std::fflush(stdout);
  for (int rank = 0; rank < size; ++rank) {
    children.push_back(fork());
    ASSERT_GE(children.back(), 0);
    if (children.back() > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // Ranks of a test that is ended go with it.
    GroupOptions options = meeting.options(rank);
    options.timeout = std::chrono::seconds(30);
    const char* streams = std::getenv("SPARSEL_TEST_STREAMS");
    options.streams = streams == nullptr || std::string_view(streams) != "0";
    if (const char* network = std::getenv("SPARSEL_TEST_NETWORK")) {
      options.interface = network + std::to_string(rank + 1);
    }
    try {
      body(options);
    } catch (const std::exception& error) {
      ADD_FAILURE() << "rank " << rank << " threw: " << error.what();
    }
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  }
  for (int rank = 0; rank < size; ++rank) {
    if (rank == victim) continue;
    int status = 0;
    waitpid(children[rank], &status, 0);
    EXPECT_EQ(status, 0) << "rank " << rank << " of " << size;
  }
  if (victim >= 0) {
    kill(children[victim], SIGKILL);
    waitpid(children[victim], nullptr, 0);
  }
}

void run_group(int size, const std::function<void(Group&)>& body) {
  run_ranks(size, [&](GroupOptions& options) {
    Group group(options);
    body(group);
  });
}

int ranks_or(int usual) {
  const char* setting = std::getenv("SPARSEL_TEST_RANKS");
  return setting == nullptr ? usual : std::stoi(setting);
}

std::string failure_of(const std::function<void()>& call) {
  try {
    call();
    return "";
  } catch (const GroupError& error) {
    return error.what();
  }
}

std::string stderr_of(const std::function<void()>& body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

bool contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

}  // namespace sparsel::net
