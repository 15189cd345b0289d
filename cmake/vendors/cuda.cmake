if(NOT CUDAToolkit_ROOT AND DEFINED ENV{CUDA_HOME})
  set(CUDAToolkit_ROOT $ENV{CUDA_HOME})
endif()
find_package(CUDAToolkit QUIET)
set(gpu_needs "nvcc on PATH or under CUDA_HOME")
if(TARGET CUDA::cudart_static)
  set(gpu_compiler ${CUDAToolkit_NVCC_EXECUTABLE})
  set(gpu_runtime CUDA::cudart_static)
endif()
set(gpu_name cuda)

set(gpu_flags --extended-lambda --expt-relaxed-constexpr -Xcompiler=-fPIC,-fvisibility=hidden
  -Xptxas=--warn-on-spills)
foreach(chip IN LISTS gpu_chips)
  string(REPLACE sm_ "" number ${chip})
  # Machine code, and PTX for newer cards.
  list(APPEND gpu_flags --generate-code=arch=compute_${number},code=sm_${number}
    --generate-code=arch=compute_${number},code=compute_${number})
endforeach()
if(SPARSEL_REPLACED_COMPILER)
  list(APPEND gpu_flags -ccbin=${CMAKE_CXX_COMPILER})
endif()
