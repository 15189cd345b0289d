find_package(Threads REQUIRED)

add_library(sparsel SHARED
  ops/array.cpp
  ops/bandwidth.cpp
  ops/bounds.cpp
  ops/bucketize.cpp
  ops/checks.cpp
  ops/coalesce.cpp
  ops/context.cpp
  ops/convert.cpp
  ops/dense/batch_norm.cpp
  ops/dense/copy.cpp
  ops/dense/indexed.cpp
  ops/dense/map.cpp
  ops/dense/matmul.cpp
  ops/dense/planning.cpp
  ops/dense/reduce.cpp
  ops/dense/softmax.cpp
  ops/diag.cpp
  ops/embedding.cpp
  ops/interaction.cpp
  ops/layer_norm.cpp
  ops/padding.cpp
  ops/permute.cpp
  ops/ranges.cpp
  ops/sampling.cpp
  ops/segments.cpp
  ops/select.cpp
  ops/slices.cpp
  ops/spmm.cpp
  ops/spspmm.cpp
  ops/sums.cpp
  ops/transpose.cpp
  ops/unique.cpp
  cpu/backend.cpp
  cpu/bandwidth.cpp
  cpu/bounds.cpp
  cpu/bucketize.cpp
  cpu/coalesce.cpp
  cpu/convert.cpp
  cpu/crowding.cpp
  cpu/dense/copy.cpp
  cpu/dense/indexed.cpp
  cpu/dense/map.cpp
  cpu/dense/matmul.cpp
  cpu/dense/reduce.cpp
  cpu/dense/scalars.cpp
  cpu/diag.cpp
  cpu/embedding/layout.cpp
  cpu/embedding/lookup.cpp
  cpu/embedding/pooling.cpp
  cpu/embedding/quantize.cpp
  cpu/embedding/slices.cpp
  cpu/embedding/update.cpp
  cpu/embedding/uses.cpp
  cpu/fingerprint.cpp
  cpu/grouping.cpp
  cpu/indices.cpp
  cpu/interaction.cpp
  cpu/isa.cpp
  cpu/layer_norm.cpp
  cpu/padding.cpp
  cpu/parallel.cpp
  cpu/permute.cpp
  cpu/ranges.cpp
  cpu/row_walk.cpp
  cpu/sampling/budget.cpp
  cpu/sampling/draw.cpp
  cpu/sampling/ego.cpp
  cpu/sampling/induce.cpp
  cpu/sampling/neighbors.cpp
  cpu/sampling/node_table.cpp
  cpu/sampling/subgraph.cpp
  cpu/sampling/typed.cpp
  cpu/sampling/walk.cpp
  cpu/scan.cpp
  cpu/scatter.cpp
  cpu/segments.cpp
  cpu/select.cpp
  cpu/snapshot.cpp
  cpu/spmm.cpp
  cpu/spmm_gradients.cpp
  cpu/spspmm.cpp
  cpu/sums.cpp
  cpu/survey.cpp
  cpu/transpose.cpp
  cpu/unique.cpp
  device/host.cpp
  device/host_backend.cpp
  device/task_queue.cpp)
add_library(sparsel::sparsel ALIAS sparsel)
target_compile_features(sparsel PUBLIC cxx_std_20)
target_include_directories(sparsel PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(sparsel PRIVATE $<BUILD_INTERFACE:sparsel_internal> Threads::Threads)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(native_sets avx512 avx2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(native_sets neon)
endif()
set(SPARSEL_INSTRUCTION_SETS ${native_sets} baseline CACHE STRING "The SIMD kernels to build")

set(baseline_flags -DSPARSEL_VECTOR_BYTES=16)
set(neon_flags -DSPARSEL_VECTOR_BYTES=16 -DSPARSEL_NEON)
set(avx2_flags -DSPARSEL_VECTOR_BYTES=32 -mavx2 -mfma -mf16c)
set(avx512_flags -DSPARSEL_VECTOR_BYTES=64 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl)
# For tests: the same 64-byte kernels, which the compiler splits into whatever the machine has.
set(avx512_emulated_flags -DSPARSEL_VECTOR_BYTES=64)

foreach(name IN LISTS SPARSEL_INSTRUCTION_SETS)
  add_library(sparsel_${name} OBJECT
    cpu/simd/array_kernels.cpp cpu/simd/dense_kernels.cpp cpu/simd/embedding_kernels.cpp
    cpu/simd/kernels.cpp)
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
