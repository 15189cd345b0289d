#include "sparsel/isa.h"

#include <cstdlib>
#include <string>
#include <vector>

#include "cpu/simd_kernels.h"
#include "ops/errors.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace sparsel::cpu {

// Each is defined by one build of simd/kernels.cpp.
extern const Kernels avx512_kernels, avx2_kernels, neon_kernels, baseline_kernels;
extern const Kernels avx512_emulated_kernels;

namespace {

struct InstructionSet {
  const char* name;
  const Kernels* kernels;
};

#ifdef __x86_64__
[[maybe_unused]] bool runs_avx2() {
  unsigned unused = 0;
  unsigned features = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         (features & bit_F16C) != 0;
}

[[maybe_unused]] bool runs_avx512() {
  return runs_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#endif

std::vector<InstructionSet> find_supported() {
  std::vector<InstructionSet> found;
#ifdef SPARSEL_HAS_AVX512
  if (runs_avx512()) found.push_back({"avx512", &avx512_kernels});
#endif
#ifdef SPARSEL_HAS_AVX2
  if (runs_avx2()) found.push_back({"avx2", &avx2_kernels});
#endif
#ifdef SPARSEL_HAS_NEON
  found.push_back({"neon", &neon_kernels});
#endif
#ifdef SPARSEL_HAS_BASELINE
  found.push_back({"baseline", &baseline_kernels});
#endif
#ifdef SPARSEL_HAS_AVX512_EMULATED
  found.push_back({"avx512_emulated", &avx512_emulated_kernels});
#endif
  return found;
}

const std::vector<InstructionSet>& supported() {
  static const std::vector<InstructionSet> kSupported = find_supported();
  return kSupported;
}

std::string_view forced_name() {
  const char* name = std::getenv("SPARSEL_ISA");
  return name == nullptr ? "" : name;
}

const InstructionSet* chosen() {
  static const InstructionSet* const kChosen = []() -> const InstructionSet* {
    for (const InstructionSet& candidate : supported()) {
      if (forced_name().empty() || forced_name() == candidate.name) return &candidate;
    }
    return nullptr;
  }();
  return kChosen;
}

}  // namespace

const Kernels& kernels() {
  if (chosen() == nullptr) {
    fail(Argument{"SPARSEL_ISA"}, " is '", forced_name(),
         "', but this machine runs only: ", sparsel_supported_instruction_sets());
  }
  return *chosen()->kernels;
}

}  // namespace sparsel::cpu

const char* sparsel_instruction_set() {
  const auto* chosen = sparsel::cpu::chosen();
  return chosen == nullptr ? nullptr : chosen->name;
}

const char* sparsel_supported_instruction_sets() {
  static const std::string kNames = [] {
    std::string names;
    for (const auto& set : sparsel::cpu::supported()) {
      names.append(names.empty() ? "" : " ").append(set.name);
    }
    return names;
  }();
  return kNames.c_str();
}
