"""A database that an installed Hermes writes, read against what is known to have happened."""
