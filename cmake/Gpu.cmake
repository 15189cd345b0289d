# Decides whether to build the GPU library, with which toolchain and for which chips. Sets
# `gpu_vendor` and `gpu_emulator`.
#
# Given `gpu_chips`, a file in vendors/ sets `gpu_compiler` (if it finds what `gpu_needs` names),
# `gpu_flags`, the `gpu_runtime` to link, and the `gpu_name` that Python looks for. All three
# compilers are called directly: CMake has no MUSA language, its HIP language fails with Debian's
# packages, and enabling a language is fatal where the toolchain is broken.
include(${CMAKE_CURRENT_LIST_DIR}/GpuDetection.cmake)

set(SPARSEL_GPU "" CACHE STRING "cuda, hip, musa or none; by default what suits the cards present")
set(SPARSEL_GPU_ARCH "" CACHE STRING "Chips such as sm_80,sm_90 or gfx90a; by default those present")
option(SPARSEL_GPU_EMULATOR "Build the emulator, which runs the GPU kernels on the CPU for tests" OFF)
foreach(setting SPARSEL_GPU SPARSEL_GPU_ARCH)
  if(NOT ${setting})
    set(${setting} "$ENV{${setting}}")
  endif()
endforeach()
if(NOT SPARSEL_GPU MATCHES "^(cuda|hip|musa|none|)$")
  message(FATAL_ERROR "SPARSEL_GPU is '${SPARSEL_GPU}', but must be cuda, hip, musa or none")
endif()

set(cuda_chip "(sm_)?[0-9]+")
set(hip_chip "gfx[0-9a-f]+")
set(musa_chip "mp_[0-9]+")
set(gpu_vendor "${SPARSEL_GPU}")
string(REGEX MATCHALL "[^,; ]+" gpu_chips "${SPARSEL_GPU_ARCH}")
list(REMOVE_DUPLICATES gpu_chips)
foreach(vendor cuda hip musa)
  if(gpu_vendor MATCHES "^(${vendor}|)$")
    if(SPARSEL_GPU_ARCH STREQUAL "" AND NOT CMAKE_CROSSCOMPILING)
      sparsel_find_cards(gpu_chips ${vendor})
    endif()
    if(gpu_chips MATCHES "^${${vendor}_chip}(;${${vendor}_chip})*$")
      set(gpu_vendor ${vendor})
      set(gpu_has_chips ON)
    endif()
  endif()
endforeach()
string(COMPARE NOTEQUAL "${SPARSEL_GPU}${SPARSEL_GPU_ARCH}" "" gpu_was_asked_for)

if(NOT gpu_has_chips)
  if(gpu_was_asked_for AND NOT gpu_vendor STREQUAL "none")
    message(FATAL_ERROR "SPARSEL_GPU_ARCH is '${SPARSEL_GPU_ARCH}', but must list chips of one "
      "vendor: sm_80,sm_90 for cuda, gfx90a for hip or mp_31 for musa. It may be empty only for "
      "cuda or hip, on a machine with such a card.")
  endif()
  set(gpu_vendor none)
else()
  include(${CMAKE_CURRENT_LIST_DIR}/vendors/${gpu_vendor}.cmake)
  string(TOUPPER SPARSEL_${gpu_vendor} definition)
  set(gpu_command ${gpu_compiler} -std=c++20 -O3 -D${definition} ${gpu_flags}
    -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src)
  set(problem "")
  if(NOT gpu_compiler)
    set(problem "they need ${gpu_needs}")
  elseif(NOT gpu_was_asked_for)
    sparsel_probe_card(problem)
  endif()
  if(problem STREQUAL "")
    message(STATUS "Building the ${gpu_vendor} kernels for ${gpu_chips}")
  elseif(gpu_was_asked_for)
    message(FATAL_ERROR "The ${gpu_vendor} kernels cannot be built: ${problem}")
  else()
    message(WARNING "Leaving out the ${gpu_vendor} kernels for ${gpu_chips}: ${problem}")
    set(gpu_vendor none)
  endif()
endif()

# Has the vendor's compiler build these files into `target`. TARGET_device builds only them.
function(sparsel_device_sources target)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source FILENAME name)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${folder}.${name}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d
      COMMAND ${gpu_command} -MD -MF ${object}.d -c ${source} -o ${object}
      COMMENT "Building ${name} for ${gpu_chips}" VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  set_target_properties(${target} PROPERTIES DEVICE_OBJECTS "${objects}")
  add_custom_target(${target}_device DEPENDS ${objects})
  add_dependencies(${target} ${target}_device)
  target_sources(${target} PRIVATE ${objects})
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:${gpu_runtime}>)
endfunction()

set(gpu_emulator OFF)
if(SPARSEL_GPU_EMULATOR)
  find_package(Boost CONFIG QUIET COMPONENTS context)
  set(gpu_emulator ${Boost_FOUND})
endif()
