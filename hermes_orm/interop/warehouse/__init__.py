"""Keeps tables in another database up to date with a snapshot."""
