"""Embedding tables: lookups, updates and whole models."""
