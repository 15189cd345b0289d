"""Tuned sparse kernels behind the interfaces that existing models already call."""

__version__ = "0.1.0"
