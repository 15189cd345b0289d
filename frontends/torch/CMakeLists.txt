# An empty library with torch's name. Linking it makes the loader look for our symbols in the real
# one, which `import torch` has loaded by then, so the build needs no torch.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
function(sparsel_placeholder name)
  add_library(${name} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY placeholder EXPORT_COMPILE_COMMANDS OFF)
endfunction()
sparsel_placeholder(torch_cpu)

add_library(sparsel_torch_glue OBJECT
  call.cpp context.cpp registry.cpp signals.cpp
  graph.cpp jagged.cpp neighbors.cpp sampling.cpp segments.cpp tables.cpp)
target_link_libraries(sparsel_torch_glue PRIVATE sparsel_internal)
set_target_properties(sparsel_torch_glue PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)

# One library for each back end. `source` implements library.h.
function(sparsel_torch_library name source)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE sparsel_torch_glue sparsel sparsel_internal torch_cpu ${ARGN})
  target_link_options(${name} PRIVATE LINKER:--no-as-needed)
  install(TARGETS ${name} LIBRARY DESTINATION lib COMPONENT libraries)
endfunction()
sparsel_torch_library(sparsel_torch cpu.cpp)

if(gpu_vendor STREQUAL "musa")
  sparsel_placeholder(musa_python)
  sparsel_torch_library(sparsel_torch_${gpu_name} musa.cpp sparsel_gpu musa_python)
elseif(NOT gpu_vendor STREQUAL "none")
  sparsel_placeholder(torch_${gpu_vendor})
  sparsel_torch_library(sparsel_torch_${gpu_name} cuda.cpp sparsel_gpu torch_${gpu_vendor})
endif()
if(gpu_emulator)
  sparsel_torch_library(sparsel_torch_emulator emulator.cpp sparsel_gpu_emulator)
  add_library(sparsel_torch_vendors OBJECT cuda.cpp musa.cpp)  # Only to be compiled and linted.
  target_link_libraries(sparsel_torch_vendors PRIVATE sparsel_internal)
endif()
