"""Programs import this for the operators' shapes, which came with the package itself."""
