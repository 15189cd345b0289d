"""What the suites on embedding tables share."""
