"""Runs Hermes' rules over one snapshot, and writes the results to the tables of ``models.fact_tables``."""
