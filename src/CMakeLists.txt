find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ops/*.cpp cpu/*.cpp device/*.cpp)
file(GLOB simd_sources CONFIGURE_DEPENDS cpu/simd/*.cpp)
list(REMOVE_ITEM sources ${simd_sources})

add_library(sparsel SHARED ${sources})
add_library(sparsel::sparsel ALIAS sparsel)
sparsel_precompile(sparsel)
# The checks compile and lint each folder as one file, in half the time. So the names in its
# anonymous namespaces must differ. What ships is compiled file by file, as it was tuned.
set_target_properties(sparsel PROPERTIES UNITY_BUILD ${SPARSEL_UNITY} UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  string(REGEX REPLACE "^.*/src/(.+)/[^/]+$" "\\1" folder ${source})
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
endforeach()
target_compile_features(sparsel PUBLIC cxx_std_20)
target_include_directories(sparsel PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(sparsel PRIVATE $<BUILD_INTERFACE:sparsel_internal> Threads::Threads)

# sparsel.h includes every header that needs no other library.
file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include ../include/sparsel/*.h)
list(FILTER headers EXCLUDE REGEX "/(collectives|gpu)[.]h$")
list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" includes "// The whole C++ API. Start with context.h.\n#pragma once\n\n" ${headers})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/sparsel/sparsel.h CONTENT "${includes}" @ONLY)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(native_sets avx512 avx2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(native_sets neon)
endif()
set(SPARSEL_INSTRUCTION_SETS ${native_sets} baseline CACHE STRING
  "The SIMD kernels to build, or `native` for only this machine's best")
if(SPARSEL_INSTRUCTION_SETS STREQUAL "native")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -march=native -dM -E -x c++ /dev/null
    OUTPUT_VARIABLE macros ERROR_QUIET)
  set(avx512_macro __AVX512VL__)
  set(avx2_macro __AVX2__)
  set(neon_macro __ARM_NEON)
  foreach(name IN LISTS native_sets ITEMS baseline)
    set(best ${name})
    if(macros MATCHES "#define ${${name}_macro} ")
      break()
    endif()
  endforeach()
  set(SPARSEL_INSTRUCTION_SETS ${best})
endif()

set(baseline_flags -DSPARSEL_VECTOR_BYTES=16)
set(neon_flags -DSPARSEL_VECTOR_BYTES=16 -DSPARSEL_NEON)
set(avx2_flags -DSPARSEL_VECTOR_BYTES=32 -mavx2 -mfma -mf16c)
# If arithmetic may trap, GCC 12 turns `if (scalar) vector += ...` into an instruction whose mask is
# the scalar's 0 or 1, and so changes only the first lane.
set(avx512_flags -DSPARSEL_VECTOR_BYTES=64 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl
  -fno-trapping-math)
# For tests: the same 64-byte kernels, which the compiler splits into whatever the machine has.
set(avx512_emulated_flags -DSPARSEL_VECTOR_BYTES=64)

foreach(name IN LISTS SPARSEL_INSTRUCTION_SETS)
  add_library(sparsel_${name} OBJECT ${simd_sources})
  target_link_libraries(sparsel_${name} PRIVATE sparsel_internal)
  target_compile_definitions(sparsel_${name} PRIVATE
    SPARSEL_ISA=${name} SPARSEL_KERNEL_TABLE=${name}_kernels)
  # The kernels are unrolled in the source. -O3 would double their size and build time.
  target_compile_options(sparsel_${name} PRIVATE
    $<$<CONFIG:Release>:-O2 -ftree-vectorize -falign-loops=32> -ffp-contract=fast -fno-math-errno
    ${${name}_flags})
  target_sources(sparsel PRIVATE $<TARGET_OBJECTS:sparsel_${name}>)
  string(TOUPPER SPARSEL_HAS_${name} definition)
  set_property(SOURCE cpu/isa.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${definition})
endforeach()
