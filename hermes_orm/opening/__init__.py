"""Chooses what to open: one file, every profile, or a warehouse.

``engines`` takes the choice from a call, and ``urls`` from a ``hermes://`` URL. Both check it with ``arguments``.
The rooms for every profile and for warehouses are imported only when chosen, so that opening one file stays quick.
"""
