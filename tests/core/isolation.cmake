# Fails if one instruction set's object offers the linker a function that others might also use.
execute_process(COMMAND ${NM} --demangle --defined-only --extern-only ${OBJECT}
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE "[^\n]*sparsel::cpu::${NAME}[^\n]*\n" "" shared "${symbols}")
string(REGEX MATCHALL "[^\n]* [TW] [^\n]*" functions "${shared}")
if(functions OR NOT symbols MATCHES "${NAME}_kernels")
  message(FATAL_ERROR "Functions outside namespace ${NAME}: ${functions}")
endif()
