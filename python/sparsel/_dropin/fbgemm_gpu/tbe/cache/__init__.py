"""Cached tables, of which we have only the names."""
