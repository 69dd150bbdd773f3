"""Attacks on stored and simulated traces, and their scoring."""
