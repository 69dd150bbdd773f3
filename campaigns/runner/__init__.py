"""Runs campaigns: reads their files, spreads their shards over workers and keeps finished work."""
