"""The operators in ATen calls that stay on the device, with the checks of the native ones."""
