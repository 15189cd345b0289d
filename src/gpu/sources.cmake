# What every vendor's compiler and the emulator build alike.
set(gpu_sources
  backend.cpp
  call.cpp
  coalesce.cu
  convert.cu
  diag.cu
  indices.cu
  path.cu
  select.cu
  spmm.cu
  spmm_gradients.cu
  spspmm.cu
  tiling.cpp
  transpose.cu)
list(TRANSFORM gpu_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
