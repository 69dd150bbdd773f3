"""Produces and keeps traces: input plans, trace sources, the store and file formats."""
