# The part of the graph optimizer that needs no TensorFlow, so that tests/tensorflow/optimizer can build it too.
if(TARGET sparsel_graph)
  return()
endif()
set(sources
  attrs.cpp
  conversion.cpp
  fusion.cpp
  graph.cpp
  match.cpp
  pass.cpp
  precision.cpp
  rewrites/dense_update.cpp
  rewrites/gather.cpp
  rewrites/interaction.cpp
  rewrites/keras_update.cpp
  rewrites/layer_norm.cpp
  rewrites/layout.cpp
  rewrites/lookup.cpp
  rewrites/matmul.cpp
  rewrites/mixed_precision.cpp
  rewrites/repairs.cpp
  rewrites/row_update.cpp
  rewrites/scalar_reads.cpp
  rewrites/table_update.cpp
  symbols.cpp
  wire.cpp)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
add_library(sparsel_graph STATIC EXCLUDE_FROM_ALL ${sources})
target_include_directories(sparsel_graph PUBLIC ${CMAKE_CURRENT_LIST_DIR}/..)
target_link_libraries(sparsel_graph PRIVATE sparsel_internal)
sparsel_precompile(sparsel_graph <map> <unordered_map>)
# It runs once for each traced function, so its build time matters more than its speed.
target_compile_options(sparsel_graph PRIVATE $<$<CONFIG:Release>:-O1>)
