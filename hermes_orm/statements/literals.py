"""Spells text into SQL that is added to a statement after its parameters are settled.

No character can then pass for a quote or, as ``%`` would, for one of the driver's parameters.
"""

from __future__ import annotations

_IN_STRINGS = str.maketrans({"\\": "\\\\", "'": "''", "%": "\\x25"})
_IN_NAMES = str.maketrans({"\\": "\\\\", '"': '""', "%": "\\0025"})


def literal(dialect: str, text: str) -> str:
    if dialect == "sqlite":
        return f"CAST(x'{text.encode().hex()}' AS TEXT)"
    return f"E'{text.translate(_IN_STRINGS)}'"


def quoted_name(name: str) -> str:
    """The name of a column, for PostgreSQL."""
    return f'U&"{name.translate(_IN_NAMES)}"'
