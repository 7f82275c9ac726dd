"""Quotes values and names for SQL text in which we cannot use bound parameters.

Such SQL is added to a statement after SQLAlchemy has compiled it. Besides quotation marks, ``%`` is escaped too,
because the driver would take it for a parameter.
"""

from __future__ import annotations

_IN_STRINGS = str.maketrans({"\\": "\\\\", "'": "''", "%": "\\x25"})
_IN_NAMES = str.maketrans({"\\": "\\\\", '"': '""', "%": "\\0025"})


def literal(dialect: str, text: str) -> str:
    if dialect == "sqlite":
        return f"CAST(x'{text.encode().hex()}' AS TEXT)"
    return f"E'{text.translate(_IN_STRINGS)}'"


def quoted_name(name: str) -> str:
    """Quote the name of a column for PostgreSQL."""
    return f'U&"{name.translate(_IN_NAMES)}"'
