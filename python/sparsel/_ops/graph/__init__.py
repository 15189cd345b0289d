"""Sparse matrices: their products, and what rearranges their entries."""
