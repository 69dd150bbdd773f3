"""Simple power analysis of binary GCDs: from samples and public values to the secret."""
