"""Searches in batches of point clouds."""
