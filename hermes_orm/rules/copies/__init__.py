"""Finds the rows that repeat an earlier message. Hermes writes such copies when it compacts, branches or rewrites."""
