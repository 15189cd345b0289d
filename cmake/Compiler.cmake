# Included before project(). Where the usual compiler is too old, takes a newer one from PATH.

function(sparsel_is_new_enough result compiler)
  separate_arguments(command UNIX_COMMAND "${compiler}")
  execute_process(COMMAND ${command} -std=c++20 -E ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/new_enough.cpp
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

function(sparsel_choose_compiler)
  # pip fills in CXX from how Python was built, so that is no firm wish.
  set(usual "$ENV{CXX}")
  if(usual STREQUAL "")
    set(usual c++)
  endif()
  if(CMAKE_CXX_COMPILER)
    set(usual "\"${CMAKE_CXX_COMPILER}\"")
  endif()
  set(is_usable TRUE)
  sparsel_is_new_enough(is_usable "${usual}")
  if(is_usable)
    return()
  endif()
  set(names g++ clang++)
  foreach(version RANGE 30 12 -1)
    list(APPEND names g++-${version} clang++-${version})
  endforeach()
  list(SORT names COMPARE NATURAL ORDER DESCENDING)  # GCC first: the kernels are tuned with it.
  find_program(newer NAMES ${names} VALIDATOR sparsel_is_new_enough NO_CACHE)
  string(CONCAT fault "sparsel needs GCC 12, or Clang 16 with GCC 12's libstdc++, or later ones, "
    "but ${usual} is older or missing.")
  if(newer AND CMAKE_CXX_COMPILER)
    message(FATAL_ERROR "${fault} Configure again with -DCMAKE_CXX_COMPILER=${newer}")
  elseif(NOT newer)
    unset(CMAKE_CXX_COMPILER CACHE)  # So that the next try looks again.
    message(FATAL_ERROR "${fault} Install one, and try again:\n"
      "  Debian, Ubuntu:  sudo apt-get install g++-12\n"
      "  RHEL, Rocky:     sudo dnf install gcc-toolset-13 && source /opt/rh/gcc-toolset-13/enable\n"
      "  Anywhere:        conda install -c conda-forge gxx")
  endif()
  message(WARNING "${fault} So it is built with ${newer}.")
  set(CMAKE_CXX_COMPILER ${newer} CACHE FILEPATH "" FORCE)
  set(SPARSEL_REPLACED_COMPILER ON CACHE INTERNAL "")
endfunction()

if(NOT CMAKE_TOOLCHAIN_FILE AND NOT DEFINED ENV{CMAKE_TOOLCHAIN_FILE})
  sparsel_choose_compiler()
endif()
