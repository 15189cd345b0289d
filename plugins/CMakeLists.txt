set(CMAKE_UNITY_BUILD ON)  # As in src/net.

# What needs no plugin around it, and so can be tested alone.
add_library(sparsel_plugin_parts STATIC
  common/frames.cpp common/registry.cpp common/transport.cpp roce/tuning.cpp)
target_include_directories(sparsel_plugin_parts PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(sparsel_plugin_parts PUBLIC sparsel_net_support)

add_library(sparsel_plugin_base OBJECT
  common/channel.cpp
  common/connection.cpp
  common/endpoint.cpp
  common/exports.cpp
  common/listener.cpp
  common/pipe_endpoint.cpp
  common/session.cpp)
target_link_libraries(sparsel_plugin_base PUBLIC sparsel_plugin_parts)

# libsparsel_net looks for them in the folder `sparsel_plugins` beside itself.
function(sparsel_plugin name)
  add_library(sparsel_${name} MODULE ${ARGN})
  target_link_libraries(sparsel_${name} PRIVATE sparsel_plugin_base)
  target_link_options(sparsel_${name} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(sparsel_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:sparsel_net>/sparsel_plugins)
  add_dependencies(sparsel_plugins sparsel_${name})
  install(TARGETS sparsel_${name} LIBRARY DESTINATION lib/sparsel_plugins COMPONENT libraries)
endfunction()

add_custom_target(sparsel_plugins)
sparsel_plugin(shm shm/plugin.cpp shm/ring_pipe.cpp)
sparsel_plugin(tcp tcp/plugin.cpp)
sparsel_plugin(roce common/rdma.cpp roce/plugin.cpp roce/port.cpp roce/queue_pair.cpp roce/verbs.cpp)
sparsel_plugin(ub common/rdma.cpp ub/device.cpp ub/jetty.cpp ub/plugin.cpp ub/urma.cpp)
