"""Applies Hermes' rules to one snapshot, and offers the results to SQL as functions, a table and views."""
