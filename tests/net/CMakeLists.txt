enable_language(C)
set(CMAKE_C_STANDARD 11)

function(test_plugin name source)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE sparsel_net_options)
  target_compile_options(${name} PRIVATE -Wall -Wextra $<$<BOOL:${SPARSEL_WERROR}>:-Werror>)
  target_compile_definitions(${name} PRIVATE ${ARGN})
endfunction()
test_plugin(example_plugin ${PROJECT_SOURCE_DIR}/examples/nic_plugin/plugin.c)
test_plugin(odd_plugin odd_plugin.c)
test_plugin(partial_plugin odd_plugin.c WITHOUT_CHANNELS)

# An emulator would run the rest too slowly for its deadlines.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_library(urma_stand_in SHARED urma/control.cpp urma/fabric.cpp urma/queues.cpp)
target_link_libraries(urma_stand_in PRIVATE sparsel_net_options)
set_target_properties(urma_stand_in PROPERTIES
  OUTPUT_NAME urma SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY urma UNITY_BUILD ON)
set(stand_in LD_LIBRARY_PATH=$<TARGET_FILE_DIR:urma_stand_in>)

add_executable(net_tests
  collectives_test.cpp faults_test.cpp frames_test.cpp listener_test.cpp loader_test.cpp ranks.cpp
  rdma_test.cpp)
target_link_libraries(net_tests PRIVATE sparsel_net sparsel_plugin_parts gtest_main)
target_compile_options(net_tests PRIVATE -Og)
target_compile_definitions(net_tests PRIVATE
  EXAMPLE_PLUGIN="$<TARGET_FILE:example_plugin>"
  ODD_PLUGIN="$<TARGET_FILE:odd_plugin>"
  PARTIAL_PLUGIN="$<TARGET_FILE:partial_plugin>")
set_target_properties(net_tests PROPERTIES UNITY_BUILD ON)  # As in src/net.
add_dependencies(net_tests
  sparsel_plugins sparsel_conformance example_plugin odd_plugin partial_plugin urma_stand_in)

set(local_suites "Loader.*:Control.*:Frames.*:Listener.*:Ub.*:Fallback.*:Tuning.*")
add_test(NAME net.local COMMAND net_tests --gtest_brief=1 --gtest_filter=${local_suites})
set_tests_properties(net.local PROPERTIES ENVIRONMENT ${stand_in})

# Groups over one plugin. The remaining arguments are environment variables.
function(test_groups name excluded)
  add_test(NAME net.groups.${name}
    COMMAND net_tests --gtest_brief=1 --gtest_filter=-${local_suites}:Fabric.*:Large.*:${excluded})
  set_tests_properties(net.groups.${name} PROPERTIES ENVIRONMENT "${ARGN}" TIMEOUT 300)
endfunction()
test_groups(shm "" SPARSEL_NET_PROTOCOL=shm)
test_groups(tcp "" SPARSEL_NET_PROTOCOL=tcp)
test_groups(shm_without_streams "" SPARSEL_NET_PROTOCOL=shm SPARSEL_TEST_STREAMS=0)
test_groups(ub "" SPARSEL_NET_PROTOCOL=ub ${stand_in})
test_groups(ub_small_bonded "Disagreement.*:Settings.*:Group.*:Reductions.*:*EverySize*"
  SPARSEL_NET_PROTOCOL=ub ${stand_in} URMA_STAND_IN=small,bonded SPARSEL_TEST_NETWORK=127.0.0.)

function(test_conformance name plugin)
  add_test(NAME net.conformance.${name} COMMAND sparsel_conformance $<TARGET_FILE:${plugin}> ${ARGN})
endfunction()
test_conformance(shm sparsel_shm)
test_conformance(tcp sparsel_tcp)
test_conformance(example example_plugin)
test_conformance(notices_faults odd_plugin)
set_tests_properties(net.conformance.notices_faults PROPERTIES
  PASS_REGULAR_EXPRESSION "getListenPort gave 5, not 0.*17 of 18 checks failed")

function(test_ub_conformance name options protocol)
  test_conformance(${name} sparsel_ub ${ARGN})
  set_tests_properties(net.conformance.${name} PROPERTIES
    ENVIRONMENT "${stand_in};URMA_STAND_IN=leaks,${options};SPARSEL_NET_PROTOCOL=${protocol}")
endfunction()
test_ub_conformance(ub "" 5)
test_ub_conformance(ub_small_ctp small,only-ctp 4 ::1)
test_ub_conformance(ub_bonded_25.12 bonded,25.12 21004 127.0.0.1 127.0.0.2)

# These would show a sanitizer no more of our code.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  test_groups(example "Bundled.*"
    SPARSEL_NET_PROTOCOL=example HCOMM_NIC_PLUGIN_SO=$<TARGET_FILE:example_plugin>)
  test_groups(tcp_without_streams "" SPARSEL_NET_PROTOCOL=tcp SPARSEL_TEST_STREAMS=0)
  test_conformance(tcp_ipv6 sparsel_tcp ::1)
  # The stand-in plants a fault in the plugin's calls, and the suite named by `test` must notice.
  function(test_planted fault test failure)
    set_tests_properties(${test} PROPERTIES PASS_REGULAR_EXPRESSION ${failure}
      ENVIRONMENT "${stand_in};URMA_STAND_IN=small,plant-${fault};SPARSEL_NET_PROTOCOL=ub")
  endfunction()
  foreach(fault order token queue-token)
    test_conformance(planted_${fault} sparsel_ub)
    add_test(NAME net.groups.planted_${fault} COMMAND net_tests --gtest_filter=*BeyondTheCache)
    test_planted(${fault} net.conformance.planted_${fault} "FAILED +notifies in order")
    test_planted(${fault} net.groups.planted_${fault} "FAILED.*BeyondTheCache")
  endforeach()
  add_test(NAME net.large COMMAND net_tests --gtest_brief=1 --gtest_filter=Large.*)
  add_test(NAME net.install COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR}
    -DGENERATOR=${CMAKE_GENERATOR} -P ${CMAKE_CURRENT_SOURCE_DIR}/install.cmake)
endif()
