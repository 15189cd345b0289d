# Nothing here may stop a build: a machine whose card we cannot serve still gets the CPU kernels.

# The chips of this vendor's cards in the machine.
function(sparsel_find_cards result vendor)
  set(chips "")
  if(vendor STREQUAL "cuda")
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
      OUTPUT_VARIABLE answer ERROR_QUIET TIMEOUT 30)
    string(REPLACE "\n" ";" chips "${answer}")
    list(FILTER chips INCLUDE REGEX "^[0-9]+[.][0-9]$")
    list(TRANSFORM chips REPLACE "([0-9]+)[.]([0-9])" "sm_\\1\\2")
  elseif(vendor STREQUAL "hip")
    find_program(enumerator rocm_agent_enumerator NO_CACHE
      HINTS ENV ROCM_PATH PATHS /opt/rocm /opt/dtk PATH_SUFFIXES bin)
    execute_process(COMMAND ${enumerator} OUTPUT_VARIABLE answer ERROR_QUIET TIMEOUT 30)
    string(REGEX MATCHALL "gfx[1-9][0-9a-f]+" chips "${answer}")
  endif()
  list(REMOVE_DUPLICATES chips)
  set(${result} "${chips}" PARENT_SCOPE)
endfunction()

# Builds a small kernel with `gpu_command` and runs it. Gives what went wrong, or nothing.
function(sparsel_probe_card result)
  set(${result} "" PARENT_SCOPE)
  if(SPARSEL_PROBE_PASSED STREQUAL "${gpu_command}")
    return()
  endif()
  set(probe ${PROJECT_BINARY_DIR}/gpu_probe)
  execute_process(COMMAND ${gpu_command} probe.cu runtime.cu -o ${probe}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/src/gpu/vendors
    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output TIMEOUT 300)
  if(status EQUAL 0)
    execute_process(COMMAND ${probe}
      RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output TIMEOUT 60)
  endif()
  if(status EQUAL 0)
    set(SPARSEL_PROBE_PASSED "${gpu_command}" CACHE INTERNAL "")
  else()
    set(${result} "a trial kernel failed (${status}):\n${output}" PARENT_SCOPE)
  endif()
endfunction()
