# What every vendor's compiler and the emulator build alike.
file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS
  ${CMAKE_CURRENT_LIST_DIR}/*.cpp ${CMAKE_CURRENT_LIST_DIR}/*.cu)
list(FILTER gpu_sources EXCLUDE REGEX "/(emulator|vendors)/[^/]*$")

# A compiler spends seconds on the headers before a file's first kernel. So where few can run at
# once, each folder's light files are built as one. Names in their anonymous namespaces must differ.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set(SPARSEL_GPU_JOBS ${cores} CACHE STRING "How many GPU sources can be compiled at once")
if(SPARSEL_GPU_JOBS LESS 8)
  foreach(folders dense tables jagged "graph|segments|neighbors|sampling|loops")
    set(light_sources ${gpu_sources})
    list(FILTER light_sources INCLUDE REGEX "/gpu/(${folders})/[^/]*[.]cu$")
    list(FILTER light_sources EXCLUDE REGEX "/spmm[.]cu$")
    list(REMOVE_ITEM gpu_sources ${light_sources})
    list(TRANSFORM light_sources REPLACE ".+" "#include \"\\0\"\n")
    string(JOIN "" includes ${light_sources})
    string(REGEX MATCH "[a-z]+" name ${folders})
    file(CONFIGURE OUTPUT Unity/${name}_kernels.cu CONTENT "${includes}" @ONLY)
    list(APPEND gpu_sources ${CMAKE_CURRENT_BINARY_DIR}/Unity/${name}_kernels.cu)
  endforeach()
endif()
