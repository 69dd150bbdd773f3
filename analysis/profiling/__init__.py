"""Profiled attacks: learn from traces with known secrets, then read a secret from one trace."""
