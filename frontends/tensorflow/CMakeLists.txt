if(SKBUILD)
  set(SPARSEL_TENSORFLOW ${PYTHON_EXECUTABLE})
endif()

function(ask_tensorflow)
  # pip hides the environment from a build through PYTHONPATH. With -E, Python sees it again.
  foreach(flags IN ITEMS "-B" "-BE")
    execute_process(
      COMMAND ${SPARSEL_TENSORFLOW} ${flags} -c "import tensorflow as tf
flags = [flag for flag in tf.sysconfig.get_compile_flags() if flag.startswith('-D')]
print(tf.sysconfig.get_lib(), tf.__version__, tf.sysconfig.get_include(), *flags, sep=';', end='')"
      OUTPUT_VARIABLE answer ERROR_VARIABLE import_error RESULT_VARIABLE failed)
    if(NOT failed)
      list(GET answer 0 folder)
      file(TIMESTAMP ${folder}/__init__.py installed)
      set(SPARSEL_TENSORFLOW_ANSWER ${SPARSEL_TENSORFLOW} ${installed} ${answer} CACHE INTERNAL "")
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "sparsel-tensorflow is built against the installed TensorFlow, but "
    "${SPARSEL_TENSORFLOW} cannot import one. Run `pip install 'tensorflow-cpu==2.22.*'` first. If "
    "it is installed, build without isolation (--no-build-isolation).\n${import_error}")
endfunction()

# The import takes seconds, and every `make` configures. So the answer stands until a reinstall.
set(answer ${SPARSEL_TENSORFLOW_ANSWER})
list(POP_FRONT answer asked installed_then folder)
file(TIMESTAMP "${folder}/__init__.py" installed)
if(NOT "${asked};${installed_then}" STREQUAL "${SPARSEL_TENSORFLOW};${installed}")
  ask_tensorflow()
endif()
list(SUBLIST SPARSEL_TENSORFLOW_ANSWER 2 -1 tensorflow_flags)
list(POP_FRONT tensorflow_flags tensorflow_lib tensorflow_version tensorflow_include)
if(NOT tensorflow_version MATCHES "^2\\.22\\.")
  message(FATAL_ERROR "sparsel-tensorflow supports TensorFlow 2.22, but ${SPARSEL_TENSORFLOW} has "
    "${tensorflow_version}. Run `pip install 'tensorflow-cpu==2.22.*'`.")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tensorflow_lib}/__init__.py)

add_library(sparsel_tensorflow_headers INTERFACE)
target_include_directories(sparsel_tensorflow_headers INTERFACE .)
target_include_directories(sparsel_tensorflow_headers SYSTEM INTERFACE ${tensorflow_include})
target_compile_options(sparsel_tensorflow_headers INTERFACE $<$<CONFIG:Release>:-O2>)
target_link_libraries(sparsel_tensorflow_headers INTERFACE sparsel_internal)

# Compiled as TensorFlow was: Abseil's types differ in C++20, and inline checks without NDEBUG.
add_library(sparsel_tensorflow_abi OBJECT abi.cpp kernel_cache.cpp)
set_source_files_properties(kernel_cache.cpp PROPERTIES COMPILE_OPTIONS -fno-access-control)
set_target_properties(sparsel_tensorflow_abi PROPERTIES CXX_STANDARD 17)
target_compile_options(sparsel_tensorflow_abi PRIVATE
  ${tensorflow_flags} -DNDEBUG -Wno-deprecated-declarations)
target_include_directories(sparsel_tensorflow_abi SYSTEM PRIVATE
  ${tensorflow_include}/external/farmhash_archive/src)
target_link_libraries(sparsel_tensorflow_abi PRIVATE sparsel_tensorflow_headers)

add_library(sparsel_tensorflow SHARED
  attributes.cpp
  call.cpp
  counts.cpp
  kernels/embedding.cpp
  kernels/interaction.cpp
  kernels/layer_norm.cpp
  kernels/stock.cpp
  operator.cpp
  override.cpp
  plugin.cpp
  shapes.cpp
  threads.cpp
  variables.cpp)
sparsel_precompile(sparsel_tensorflow)

# The core is linked in and not exported, so it cannot meet the core of an installed `sparsel`.
find_package(Threads REQUIRED)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
function(sparsel_embed_core target)
  foreach(part IN ITEMS "" LISTS SPARSEL_INSTRUCTION_SETS)
    string(JOIN _ objects sparsel ${part})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
  target_link_options(${target} PRIVATE
    LINKER:-z,defs LINKER:-z,now LINKER:--version-script=${exports})
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "")
endfunction()

sparsel_embed_core(sparsel_tensorflow)
target_link_libraries(sparsel_tensorflow PRIVATE
  sparsel_tensorflow_abi sparsel_tensorflow_headers
  ${tensorflow_lib}/libtensorflow_framework.so.2 ${tensorflow_lib}/libtensorflow_cc.so.2)

file(CONFIGURE OUTPUT tensorflow_version.txt CONTENT ${tensorflow_version})
install(TARGETS sparsel_tensorflow LIBRARY DESTINATION lib COMPONENT tensorflow EXCLUDE_FROM_ALL)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tensorflow_version.txt
  DESTINATION lib COMPONENT tensorflow EXCLUDE_FROM_ALL)

add_custom_target(sparsel_tensorflow_all)
add_subdirectory(device)
add_subdirectory(graph)
