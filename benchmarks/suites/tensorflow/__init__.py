"""TensorFlow's kernels, graph rewrites and device. Their workers have no torch."""
