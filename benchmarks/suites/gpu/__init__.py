"""What `python -m benchmarks.gpu` times on a card."""
