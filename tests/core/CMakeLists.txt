# Built from source, so that the cross-compiled and the sanitized tests get a matching GoogleTest.
set(SPARSEL_GOOGLETEST /usr/src/googletest CACHE PATH "GoogleTest's sources")
set(CMAKE_POLICY_VERSION_MINIMUM 3.10)  # Quiets newer CMake about older GoogleTest.
set(BUILD_GMOCK OFF)
set(INSTALL_GTEST OFF)
add_subdirectory(${SPARSEL_GOOGLETEST} googletest EXCLUDE_FROM_ALL SYSTEM)
target_compile_options(gtest PRIVATE -O0)

add_executable(core_tests
  arrays_test.cpp dense_test.cpp functions_test.cpp
  embedding_test.cpp errors_test.cpp jagged_test.cpp main.cpp neighbors_test.cpp
  sampling_test.cpp spmm_test.cpp slices_test.cpp spspmm_test.cpp structure_test.cpp threads_test.cpp)
target_link_libraries(core_tests PRIVATE sparsel sparsel_internal gtest)
target_compile_options(core_tests PRIVATE -O0)
sparsel_precompile(core_tests <gtest/gtest.h> <random>)
set_target_properties(core_tests PROPERTIES UNITY_BUILD ON)
set_source_files_properties(functions_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # Its own kSum.

foreach(name IN LISTS SPARSEL_INSTRUCTION_SETS)
  add_test(NAME core.${name} COMMAND core_tests --gtest_brief=1)
  set_tests_properties(core.${name} PROPERTIES ENVIRONMENT SPARSEL_ISA=${name} SKIP_RETURN_CODE 77)
endforeach()

if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT CMAKE_CROSSCOMPILING)
  foreach(name IN LISTS SPARSEL_INSTRUCTION_SETS)
    add_test(NAME isolation.${name} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DNAME=${name}
      "-DOBJECT=$<TARGET_OBJECTS:sparsel_${name}>" -P ${CMAKE_CURRENT_SOURCE_DIR}/isolation.cmake)
  endforeach()
  add_test(NAME install COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR}
    -DGENERATOR=${CMAKE_GENERATOR} -P ${CMAKE_CURRENT_SOURCE_DIR}/install.cmake)
endif()
