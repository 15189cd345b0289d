# Installs, then does what docs/plugins.md says, and runs a C program that links sparsel::net.
set(work ${BUILD}/net_install_test)
set(prefix ${work}/prefix)
set(source ${CMAKE_CURRENT_LIST_DIR})
file(REMOVE_RECURSE ${work})

set(checked COMMAND_ERROR_IS_FATAL ANY WORKING_DIRECTORY ${work})
file(MAKE_DIRECTORY ${work})
execute_process(COMMAND ${CMAKE_COMMAND} --install ${BUILD} --prefix ${prefix} ${checked})

execute_process(${checked} COMMAND cc -shared -fPIC -pthread -I${prefix}/include
  ${source}/../../examples/nic_plugin/plugin.c -o example.so)
execute_process(${checked} COMMAND ${prefix}/bin/sparsel-conformance example.so)

execute_process(${checked} COMMAND ${CMAKE_COMMAND} -S ${source}/consumer -B build -G ${GENERATOR}
  -DCMAKE_PREFIX_PATH=${prefix})
execute_process(${checked} COMMAND ${CMAKE_COMMAND} --build build)
execute_process(${checked} COMMAND build/consumer)
