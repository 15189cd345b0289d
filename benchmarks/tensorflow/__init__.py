"""What the TensorFlow suites share. Their workers have no torch."""
