"""Simple power analysis of a binary GCD. `secret.attack` shows the order of the stages.

A threshold that states no derivation is empirical. It is held only to the campaigns in docs/spa.md.
"""
