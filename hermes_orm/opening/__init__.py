"""Chooses what to open: one file, every profile, or a warehouse.

    engines     makes an engine from the arguments of a call
    urls        makes one from a ``hermes://`` URL
    arguments   checks the arguments for both

``every_profile`` and ``warehouse`` are imported only when they are needed, so that opening one file stays quick.
"""
