"""FBGEMM's sparse and jagged operators."""
