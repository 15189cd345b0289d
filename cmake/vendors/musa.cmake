# Never run with a MUSA toolkit.
find_program(SPARSEL_MCC mcc HINTS ENV MUSA_HOME PATHS /usr/local/musa PATH_SUFFIXES bin)
cmake_path(GET SPARSEL_MCC PARENT_PATH bin)
find_library(SPARSEL_MUSA_RUNTIME musart HINTS ${bin}/../lib)
find_file(SPARSEL_MUALG cub/version.cuh HINTS ${bin}/../include)
find_file(SPARSEL_MUTHRUST thrust/system/musa/detail/core/triple_chevron_launch.h
  HINTS ${bin}/../include)
set(gpu_needs "mcc on PATH or under MUSA_HOME, with MUSA's library, muAlg and muThrust beside it")
if(SPARSEL_MCC AND SPARSEL_MUSA_RUNTIME AND SPARSEL_MUALG AND SPARSEL_MUTHRUST)
  set(gpu_compiler ${SPARSEL_MCC})
  set(gpu_runtime ${SPARSEL_MUSA_RUNTIME})
endif()
set(gpu_name musa)

list(TRANSFORM gpu_chips PREPEND --offload-arch= OUTPUT_VARIABLE gpu_flags)
list(APPEND gpu_flags -x musa -fPIC -fvisibility=hidden)
