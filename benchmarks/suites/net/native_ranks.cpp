// One rank, on sparsel (arguments: RANK SIZE FOLDER) or on MPI (FOLDER). See __init__.py.
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <thread>
#include <vector>

#ifdef WITH_MPI
#include <mpi.h>
#else
#include <sparsel/collectives.h>
#endif

namespace {

namespace fs = std::filesystem;

#ifdef WITH_MPI

struct Library {
  explicit Library(char** /*arguments*/) {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
  }
  ~Library() { MPI_Finalize(); }

  void sum(std::span<float> data) {
    MPI_Allreduce(MPI_IN_PLACE, data.data(), data.size(), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }

  void all_to_all(std::span<const float> input, std::span<float> output) {
    const int count = input.size() / size;
    MPI_Alltoall(input.data(), count, MPI_FLOAT, output.data(), count, MPI_FLOAT, MPI_COMM_WORLD);
  }

  int rank = 0;
  int size = 0;
};

#else

using namespace sparsel::net;

/// The ranks meet through files.
GroupOptions options_for(int rank, int size, const fs::path& folder) {
  GroupOptions options;
  options.rank = rank;
  options.size = size;
  options.all_gather = [=, round = 0](const std::string& own) mutable {
    const auto file = [&](int peer) { return folder / std::to_string(round * size + size + peer); };
    std::ofstream(file(rank) += ".part") << own;
    fs::rename(file(rank) += ".part", file(rank));
    std::vector<std::string> all(size);
    for (int peer = 0; peer < size; ++peer) {
      while (!fs::exists(file(peer))) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      std::ifstream stream(file(peer));
      all[peer].assign(std::istreambuf_iterator(stream), {});
    }
    ++round;
    return all;
  };
  return options;
}

struct Library {
  explicit Library(char** arguments)
      : rank(std::stoi(arguments[1])),
        size(std::stoi(arguments[2])),
        group(options_for(rank, size, arguments[3])),
        inputs(size),
        outputs(size) {}

  void sum(std::span<float> data) {
    group.all_reduce(std::as_writable_bytes(data), sparsel::DType::kFloat32, Reduction::kSum);
  }

  void all_to_all(std::span<const float> input, std::span<float> output) {
    const size_t count = input.size() / size;
    for (int peer = 0; peer < size; ++peer) {
      inputs[peer] = std::as_bytes(input.subspan(peer * count, count));
      outputs[peer] = std::as_writable_bytes(output.subspan(peer * count, count));
    }
    group.all_to_all(inputs, outputs);
  }

  int rank;
  int size;
  Group group;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
};

#endif

/// One order's buffers, checked once.
struct Task {
  Task(Library& library, bool is_sum, size_t bytes) : sums(is_sum) {
    const int size = library.size;
    const size_t share = std::max<size_t>(1, bytes / sizeof(float) / size);
    output.assign(sums ? bytes / sizeof(float) : share * size, library.rank + 1.0F);
    for (int peer = 0; peer < size && !sums; ++peer) {
      input.insert(input.end(), share, peer + size * library.rank);
    }
    run(library);
    for (size_t i = 0; i < output.size(); ++i) {
      is_right &= output[i] == (sums ? size * (size + 1) / 2 : library.rank + size * (i / share));
    }
    std::fill(output.begin(), output.end(), 0);  // So that repeated sums stay finite.
  }

  void run(Library& library) { sums ? library.sum(output) : library.all_to_all(input, output); }

  bool sums;
  bool is_right = true;
  int calls = 1;
  std::vector<float> input;
  std::vector<float> output;
};

}  // namespace

int main(int argc, char** argv) {
  constexpr float kSeconds = 0.02;
  const fs::path folder = argv[argc - 1];
  Library library(argv);
  std::ifstream orders(folder / std::to_string(library.rank));
  Task task(library, true, sizeof(float));
  std::pair<std::string, size_t> order;
  decltype(order) previous;
  for (std::string name; orders >> name >> order.first >> order.second; previous = order) {
    if (order != previous) task = Task(library, order.first == "all_reduce", order.second);
    std::vector<float> found(library.size + 1);  // Each rank's time, and how many were wrong.
    library.sum(found);
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < task.calls; ++call) task.run(library);
    const std::chrono::duration<float> taken = std::chrono::steady_clock::now() - start;
    found[library.rank] = taken.count() / task.calls;
    found.back() = task.is_right ? 0 : 1;
    library.sum(found);
    const float seconds = *std::max_element(found.begin(), found.end() - 1);
    task.calls = std::max(1, static_cast<int>(kSeconds / seconds));
    if (library.rank == 0) {
      std::ofstream(folder / "answers") << seconds << ' ' << (found.back() == 0) << '\n';
    }
  }
}
