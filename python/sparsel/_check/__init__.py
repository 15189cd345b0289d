"""`sparsel check`, which tests the kernels on the user's device, and what it has found."""
