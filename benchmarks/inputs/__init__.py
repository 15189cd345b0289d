"""Graphs, tables and numbers that are equal in every process."""
