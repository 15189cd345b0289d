# An empty library with torch's name. Linking it makes the loader look for our symbols in the real
# one, which `import torch` has loaded by then, so the build needs no torch.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
function(sparsel_placeholder name)
  add_library(${name} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY placeholder EXPORT_COMPILE_COMMANDS OFF)
endfunction()
sparsel_placeholder(torch_cpu)

add_library(sparsel_torch_glue OBJECT call.cpp context.cpp graphs.cpp)
target_link_libraries(sparsel_torch_glue PRIVATE sparsel sparsel_internal)

function(sparsel_torch_library name sources)
  add_library(${name} MODULE ${sources})
  target_link_libraries(${name} PRIVATE sparsel_torch_glue sparsel sparsel_internal torch_cpu ${ARGN})
  target_link_options(${name} PRIVATE LINKER:--no-as-needed)
  install(TARGETS ${name} LIBRARY DESTINATION lib COMPONENT libraries)
endfunction()

sparsel_torch_library(sparsel_torch "cpu.cpp;jagged.cpp;tables.cpp")
sparsel_torch_library(sparsel_torch_host "host.cpp;sampling.cpp")
if(gpu_vendor STREQUAL "cuda")
  sparsel_placeholder(torch_cuda)
  sparsel_torch_library(sparsel_torch_cuda cuda.cpp sparsel_gpu torch_cuda)
endif()
