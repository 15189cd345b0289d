target_sources(sparsel PRIVATE
  ops/bandwidth.cpp
  ops/sampling.cpp
  cpu/bandwidth.cpp
  cpu/sampling/budget.cpp
  cpu/sampling/draw.cpp
  cpu/sampling/ego.cpp
  cpu/sampling/induce.cpp
  cpu/sampling/neighbors.cpp
  cpu/sampling/node_table.cpp
  cpu/sampling/subgraph.cpp
  cpu/sampling/typed.cpp
  cpu/sampling/walk.cpp)
