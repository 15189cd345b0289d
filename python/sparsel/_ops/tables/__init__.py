"""Embedding tables: the kernels, and the autograd that `sparsel.nn` and `sparsel.fbgemm` share."""
