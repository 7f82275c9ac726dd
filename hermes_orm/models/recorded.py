"""Makes the query builders give None for a figure that an old Hermes never recorded.

The snapshot pads a missing counter with 0, which would pass for a real count.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from sqlalchemy import Boolean, ColumnElement, bindparam, case

# Maps each such figure of ``Usage`` to the column of ``sessions`` in which Hermes records it.
_STORED_AS = {
    "api_calls": "api_call_count",
    "cache_read_tokens": "cache_read_tokens",
    "cache_write_tokens": "cache_write_tokens",
    "reasoning_tokens": "reasoning_tokens",
}
# A builder does not know which file its statement will run on, so these are parameters. The engine sets one to false if
# its file lacks the column.
_IS_RECORDED = {name: bindparam(f"hermes_has_{name}", True, Boolean) for name in _STORED_AS}


def if_recorded(name: str, value: ColumnElement[Any]) -> ColumnElement[Any]:
    """``value``, or NULL on a file that never recorded the figure ``name``."""
    return case((_IS_RECORDED[name], value)) if name in _IS_RECORDED else value


def parameters_for(absent: Collection[tuple[str, str]]) -> dict[str, bool]:
    """The parameters for a file that lacks the ``absent`` columns, each given as its table and its name."""
    return {_IS_RECORDED[name].key: False for name, column in _STORED_AS.items() if ("sessions", column) in absent}
