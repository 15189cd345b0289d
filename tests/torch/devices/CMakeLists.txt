add_library(one_kernel MODULE one_kernel.cpp)
target_include_directories(one_kernel PRIVATE ${PROJECT_SOURCE_DIR}/frontends/torch)
target_link_libraries(one_kernel PRIVATE sparsel_torch_glue sparsel sparsel_internal torch_cpu)
target_link_options(one_kernel PRIVATE LINKER:--no-as-needed)
