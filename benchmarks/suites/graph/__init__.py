"""Sparse matrices: products, structure, and PyG models on them."""
