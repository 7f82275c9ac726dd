"""Hermes' rules as plain functions over plain values. No cell, however odd, makes one of them raise."""
