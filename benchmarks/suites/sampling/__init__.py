"""Samplers of neighbours, walks and subgraphs."""
