# What every vendor's compiler and the emulator build alike.
file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS
  ${CMAKE_CURRENT_LIST_DIR}/*.cpp ${CMAKE_CURRENT_LIST_DIR}/*.cu)
list(FILTER gpu_sources EXCLUDE REGEX "/(emulator|vendors)/[^/]*$")

# A compiler spends seconds on the headers before a file's first kernel, so the light files are
# built as one. Names in their anonymous namespaces must therefore differ.
set(light_sources ${gpu_sources})
list(FILTER light_sources INCLUDE REGEX "[.]cu$")
list(FILTER light_sources EXCLUDE REGEX "/spmm[.]cu$")
list(REMOVE_ITEM gpu_sources ${light_sources})
list(TRANSFORM light_sources REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" includes ${light_sources})
file(CONFIGURE OUTPUT Unity/kernels.cu CONTENT "${includes}" @ONLY)
list(APPEND gpu_sources ${CMAKE_CURRENT_BINARY_DIR}/Unity/kernels.cu)
