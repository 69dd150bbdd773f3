"""Audits, campaigns, reports and the command line."""
