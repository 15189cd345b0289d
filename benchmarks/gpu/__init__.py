"""Benchmarks for a card: `python -m benchmarks.gpu`."""
