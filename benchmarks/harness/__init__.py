"""Runs the suites, checks and times their cases, and reports the results."""
