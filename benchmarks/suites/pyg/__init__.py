"""PyG on a plain edge_index."""
