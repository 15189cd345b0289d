"""The table kernels for any device. Only metadata and scalars are read on the host."""
