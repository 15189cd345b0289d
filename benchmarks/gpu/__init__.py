"""SpMM on a CUDA card against cuSPARSE: `python -m benchmarks.gpu`."""
