find_package(Threads REQUIRED)

# Most of each file's time, to compile and to lint, goes into the headers that they all include.
set(CMAKE_UNITY_BUILD ON)

# This code waits for memory and the kernel, so -O3 would only lengthen the build.
add_library(sparsel_net_options INTERFACE)
target_compile_options(sparsel_net_options INTERFACE $<$<CONFIG:Release>:-O2>)
target_link_libraries(sparsel_net_options INTERFACE sparsel_internal Threads::Threads ${CMAKE_DL_LIBS})

# Each plugin links its own copy of this, so that it stands alone.
add_library(sparsel_net_support STATIC support/address.cpp support/posix.cpp)
target_link_libraries(sparsel_net_support PUBLIC sparsel_net_options)

add_library(sparsel_net SHARED
  control.cpp
  data.cpp
  interrupts.cpp
  loader.cpp
  python_api.cpp
  group/algorithms.cpp
  group/attachment.cpp
  group/channel_pipe.cpp
  group/exchange.cpp
  group/group.cpp
  group/health.cpp
  group/host.cpp
  group/joining.cpp
  group/mailbox.cpp
  group/mesh.cpp
  group/proof.cpp
  group/protocols.cpp
  group/reduce.cpp
  group/route.cpp
  group/signature.cpp)
add_library(sparsel::net ALIAS sparsel_net)
set_target_properties(sparsel_net PROPERTIES EXPORT_NAME net)
target_compile_features(sparsel_net PUBLIC cxx_std_20)
target_include_directories(sparsel_net PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(sparsel_net PRIVATE $<BUILD_INTERFACE:sparsel_net_support>)
# HCOMM itself may be in the process, with the same names.
target_link_options(sparsel_net PRIVATE LINKER:-Bsymbolic-functions)

add_executable(sparsel_conformance conformance/checks.cpp conformance/main.cpp conformance/side.cpp)
set_target_properties(sparsel_conformance PROPERTIES
  OUTPUT_NAME sparsel-conformance INSTALL_RPATH $ORIGIN/../lib)
target_link_libraries(sparsel_conformance PRIVATE sparsel_net sparsel_net_support)
