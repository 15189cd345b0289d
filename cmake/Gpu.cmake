# Decides whether to build the GPU library, and for which chips. Each setting may come from the cache
# or from the environment. Sets `gpu_vendor`.
set(SPARSEL_GPU "" CACHE STRING "cuda or none; by default none, until the kernels have passed on a card")
set(SPARSEL_GPU_ARCH "" CACHE STRING "Chips such as sm_80,sm_90; by default those present")
foreach(setting SPARSEL_GPU SPARSEL_GPU_ARCH)
  if(NOT ${setting})
    set(${setting} "$ENV{${setting}}")
  endif()
endforeach()

execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
  OUTPUT_VARIABLE cards ERROR_QUIET)
string(REGEX MATCHALL "[0-9]+\\.[0-9]\n" cards "${cards}")
list(TRANSFORM cards REPLACE "[.\n]" "")

if(NOT SPARSEL_GPU MATCHES "^(cuda|none|)$")
  message(FATAL_ERROR "SPARSEL_GPU is '${SPARSEL_GPU}', but must be cuda or none")
endif()
set(gpu_vendor none)
if(SPARSEL_GPU STREQUAL "cuda")
  set(gpu_vendor cuda)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT CMAKE_CUDA_COMPILER)
    message(FATAL_ERROR "SPARSEL_GPU is cuda, but nvcc is neither on PATH nor under CUDA_HOME")
  endif()

  set(chips ${cards})
  if(SPARSEL_GPU_ARCH MATCHES "^(sm_)?[0-9]+([,; ]+(sm_)?[0-9]+)*$")
    string(REGEX MATCHALL "[0-9]+" chips "${SPARSEL_GPU_ARCH}")
  elseif(SPARSEL_GPU_ARCH OR NOT cards)
    message(FATAL_ERROR "SPARSEL_GPU_ARCH is '${SPARSEL_GPU_ARCH}', but must list chips, as in "
      "sm_80,sm_90. It may be empty only on a machine with a card.")
  endif()
  list(REMOVE_DUPLICATES chips)
  message(STATUS "Building the CUDA kernels for ${chips}")

  set(CMAKE_CUDA_ARCHITECTURES ${chips})  # A bare number asks for machine code and for PTX.
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
endif()

option(SPARSEL_GPU_EMULATOR "Build the emulator, which runs the GPU kernels on the CPU for tests" OFF)
set(gpu_emulator OFF)
if(SPARSEL_GPU_EMULATOR)
  find_package(Boost CONFIG QUIET COMPONENTS context)
  set(gpu_emulator ${Boost_FOUND})
endif()
