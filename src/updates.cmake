target_sources(sparsel PRIVATE cpu/embedding/slices.cpp ops/slices.cpp)
