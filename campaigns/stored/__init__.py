"""Analyses of stored traces, whether simulated, captured or imported."""
