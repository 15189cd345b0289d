include(../sources.cmake)
set_source_files_properties(${gpu_sources} PROPERTIES LANGUAGE CXX)

# What a file needs to be compiled as the emulator's kernels are.
add_library(sparsel_emulated INTERFACE)
target_compile_definitions(sparsel_emulated INTERFACE SPARSEL_EMULATED)
# Kernels view memory through vector types. More than -O1 costs more time to build than it saves.
target_compile_options(sparsel_emulated INTERFACE
  -fno-strict-aliasing $<$<CONFIG:Release>:-O1>)

add_library(sparsel_gpu_emulator SHARED ${gpu_sources}
  fiber.cpp memory.cpp runtime.cpp scheduler.cpp)
target_link_libraries(sparsel_gpu_emulator PUBLIC sparsel PRIVATE sparsel_emulated sparsel_internal Boost::context)
install(TARGETS sparsel_gpu_emulator LIBRARY DESTINATION lib COMPONENT libraries)
