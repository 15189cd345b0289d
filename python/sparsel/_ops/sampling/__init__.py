"""Samples and orderings of a graph, which the host computes for every device."""
