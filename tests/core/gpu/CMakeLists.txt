# The comparison with the CPU needs no GoogleTest, as a machine with a card may have none.
add_library(gpu_cases OBJECT comparison.cpp data.cpp dense_cases.cpp graph_cases.cpp
  jagged_cases.cpp layer_cases.cpp main.cpp neighbor_cases.cpp runtime_cases.cpp
  sampler_cases.cpp segment_cases.cpp side.cpp table_cases.cpp)
target_link_libraries(gpu_cases PUBLIC sparsel sparsel_internal)
set_target_properties(gpu_cases PROPERTIES UNITY_BUILD ON)

if(SPARSEL_GPU_TESTS)
  if(gpu_vendor STREQUAL "none")
    message(FATAL_ERROR "There is no card that the GPU kernels can be built for. "
      "SPARSEL_GPU and SPARSEL_GPU_ARCH name one that is not found by itself.")
  endif()
  add_executable(gpu_native)
  target_link_libraries(gpu_native PRIVATE gpu_cases sparsel_gpu)
  sparsel_device_sources(gpu_native card.cu ${PROJECT_SOURCE_DIR}/src/gpu/vendors/runtime.cu)
else()
  target_compile_options(gpu_cases PRIVATE -O0)
endif()

if(gpu_emulator AND SPARSEL_TESTS)
  add_executable(gpu_emulated emulated_card.cpp)
  target_link_libraries(gpu_emulated PRIVATE gpu_cases sparsel_emulator_objects)
  add_executable(emulator_tests emulator_test.cpp)
  target_link_libraries(emulator_tests PRIVATE sparsel_emulator_objects gtest_main)
  target_compile_options(emulator_tests PRIVATE -O0)

  foreach(lanes 32 64)
    add_test(NAME gpu.cases.${lanes} COMMAND gpu_emulated)
    add_test(NAME gpu.emulator.${lanes} COMMAND emulator_tests --gtest_brief=1)
    # One case asks for more memory than there is.
    set_tests_properties(gpu.cases.${lanes} gpu.emulator.${lanes} PROPERTIES
      ENVIRONMENT "SPARSEL_EMULATOR_LANES=${lanes};ASAN_OPTIONS=allocator_may_return_null=1")
  endforeach()
endif()
