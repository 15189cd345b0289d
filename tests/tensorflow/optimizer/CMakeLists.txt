include(${PROJECT_SOURCE_DIR}/frontends/tensorflow/graph/library.cmake)

add_executable(graph_tests fuzz_test.cpp listing.cpp passes_test.cpp rewrites_test.cpp wire_test.cpp)
target_link_libraries(graph_tests PRIVATE sparsel_graph sparsel_internal gtest_main)
target_compile_options(graph_tests PRIVATE -O0)
set_target_properties(graph_tests PROPERTIES UNITY_BUILD ON)
add_test(NAME graph COMMAND graph_tests --gtest_brief=1)
