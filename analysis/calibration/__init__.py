"""Fits a linear leakage model to measured traces of known computations."""
