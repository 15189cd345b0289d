find_program(SPARSEL_HIPCC hipcc HINTS ENV ROCM_PATH PATHS /opt/rocm /opt/dtk PATH_SUFFIXES bin)
cmake_path(GET SPARSEL_HIPCC PARENT_PATH bin)
find_library(SPARSEL_HIP_RUNTIME NAMES amdhip64 galaxyhip HINTS ${bin}/../lib)
find_file(SPARSEL_HIP_VERSION_HEADER hip/hip_version.h HINTS ${bin}/../include)
set(gpu_needs "hipcc on PATH or under ROCM_PATH, with HIP's headers and library")
if(SPARSEL_HIPCC AND SPARSEL_HIP_RUNTIME AND SPARSEL_HIP_VERSION_HEADER)
  set(gpu_compiler ${SPARSEL_HIPCC})
  set(gpu_runtime ${SPARSEL_HIP_RUNTIME})
  # Torch's streams mean nothing to a runtime of another major version, so the name holds ours.
  file(STRINGS ${SPARSEL_HIP_VERSION_HEADER} major REGEX "define HIP_VERSION_MAJOR")
  string(REGEX MATCH "[0-9]+" major "${major}")
  set(gpu_name hip${major})
endif()

# A kernel has a stack frame only if it spills registers or indexes an array of them.
set(gpu_flags -fPIC -fvisibility=hidden -Wframe-larger-than=1 -Xarch_host -Wno-frame-larger-than)
list(TRANSFORM gpu_chips PREPEND --offload-arch= OUTPUT_VARIABLE chip_flags)
list(APPEND gpu_flags ${chip_flags})
