"""Each kernel in plain ATen operators: the reference, and the back end of other devices."""
