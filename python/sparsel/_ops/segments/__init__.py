"""Reductions of rows that name their segment."""
