// Tests the GPU back end with neither Python nor torch.
#include <cstdio>
#include <cstdlib>
#include <span>

#include "card.h"
#include "comparison.h"
#include "gpu/runtime.h"
#include "sparsel/isa.h"

namespace {

constexpr const char* kUsage = R"(usage: gpu_native [--large] [TEXT]
Compares each GPU operator with the CPU's.
  --large  use sizes that fill a card
  TEXT     run only the cases whose name holds it)";

}  // namespace

int main(int argc, char** argv) try {
  using namespace sparsel::test;
  bool large = false;
  std::string filter;
  for (const std::string_view argument : std::span(argv + 1, argc - 1)) {
    if (argument == "--large") {
      large = true;
    } else {
      sparsel::require(!argument.starts_with('-') && filter.empty(), kUsage);
      filter = argument;
    }
  }
  sparsel::require(sparsel_instruction_set() != nullptr, "this machine cannot run SPARSEL_ISA");
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::printf("On %s, with warps of %d lanes, against the CPU's %s kernels\n", card::name().c_str(),
              sparsel::gpu::warp_lanes(), sparsel_instruction_set());

  setenv("SPARSEL_SYNC_CHECKS", "1", 1);
  Comparison comparison(filter, large);
  compare_graph_operators(comparison);
  refill_samplers(comparison);
  compare_jagged_operators(comparison);
  compare_table_operators(comparison);
  compare_segment_operators(comparison);
  compare_neighbor_operators(comparison);
  compare_layer_operators(comparison);
  compare_dense_operators(comparison);
  setenv("SPARSEL_SYNC_CHECKS", "0", 1);  // Or its waits would hide any that are missing.
  check_runtimes(comparison);
  return comparison.report() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
