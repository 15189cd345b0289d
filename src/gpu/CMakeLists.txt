include(sources.cmake)
add_library(sparsel_gpu SHARED ${gpu_sources} vendors/cuda_algorithms.cu vendors/cuda_runtime.cpp)
add_library(sparsel::gpu ALIAS sparsel_gpu)
set_target_properties(sparsel_gpu PROPERTIES EXPORT_NAME gpu)
target_link_libraries(sparsel_gpu PUBLIC sparsel PRIVATE $<BUILD_INTERFACE:sparsel_internal>)

# The runtime is linked in and hidden, so the library loads with no toolkit and no driver.
target_include_directories(sparsel_gpu SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_options(sparsel_gpu PRIVATE LINKER:--exclude-libs,ALL)
target_compile_options(sparsel_gpu PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda --expt-relaxed-constexpr -Xptxas=--warn-on-spills>)
install(TARGETS sparsel_gpu EXPORT sparsel LIBRARY DESTINATION lib COMPONENT libraries)
