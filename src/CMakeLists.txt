find_package(Threads REQUIRED)

add_library(sparsel SHARED
  ops/array.cpp
  ops/checks.cpp
  ops/coalesce.cpp
  ops/context.cpp
  ops/convert.cpp
  ops/diag.cpp
  ops/select.cpp
  ops/spmm.cpp
  ops/spspmm.cpp
  ops/transpose.cpp
  cpu/backend.cpp
  cpu/coalesce.cpp
  cpu/convert.cpp
  cpu/diag.cpp
  cpu/fingerprint.cpp
  cpu/indices.cpp
  cpu/isa.cpp
  cpu/parallel.cpp
  cpu/select.cpp
  cpu/spmm.cpp
  cpu/spmm_gradients.cpp
  cpu/spspmm.cpp
  cpu/survey.cpp
  cpu/transpose.cpp)
add_library(sparsel::sparsel ALIAS sparsel)
target_compile_features(sparsel PUBLIC cxx_std_20)
target_include_directories(sparsel PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(sparsel PRIVATE $<BUILD_INTERFACE:sparsel_internal> Threads::Threads)

# Compiles the SIMD kernels once more, with the given flags, into a namespace of their own.
function(sparsel_instruction_set name vector_bytes)
  add_library(sparsel_${name} OBJECT cpu/simd/kernels.cpp)
  target_link_libraries(sparsel_${name} PRIVATE sparsel_internal)
  target_compile_definitions(sparsel_${name} PRIVATE
    SPARSEL_ISA=${name} SPARSEL_KERNEL_TABLE=${name}_kernels SPARSEL_VECTOR_BYTES=${vector_bytes})
  # The kernels are unrolled by hand. -O3 would double their size and build time, for no speed.
  target_compile_options(sparsel_${name} PRIVATE
    $<$<CONFIG:Release>:-O2 -ftree-vectorize> -ffp-contract=fast ${ARGN})
  target_sources(sparsel PRIVATE $<TARGET_OBJECTS:sparsel_${name}>)
  set_property(GLOBAL APPEND PROPERTY SPARSEL_INSTRUCTION_SETS ${name})
endfunction()

sparsel_instruction_set(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  sparsel_instruction_set(avx2 32 ${avx2})
  sparsel_instruction_set(avx512 64 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  if(SPARSEL_TESTS)
    # The same 64-byte kernels, which the compiler splits into whatever the machine has.
    sparsel_instruction_set(avx512_emulated 64)
    target_compile_definitions(sparsel PRIVATE SPARSEL_EMULATE_AVX512)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  sparsel_instruction_set(neon 16 -DSPARSEL_NEON)
endif()
