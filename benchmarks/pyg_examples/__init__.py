"""Times the examples of a PyG checkout as they are, with and without sparsel."""
