"""Figures that an old Hermes never recorded. Padding makes them 0, and a builder gives None instead."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from sqlalchemy import Boolean, ColumnElement, bindparam, case

# For each such figure of ``Usage``, the column of ``sessions`` without which a file has no record of it.
_STORED_AS = {
    "api_calls": "api_call_count",
    "cache_read_tokens": "cache_read_tokens",
    "cache_write_tokens": "cache_write_tokens",
    "reasoning_tokens": "reasoning_tokens",
}
# One statement serves every file, so these are parameters. An engine sets them to false where its file lacks one.
_IS_RECORDED = {name: bindparam(f"hermes_has_{name}", True, Boolean) for name in _STORED_AS}


def if_recorded(name: str, value: ColumnElement[Any]) -> ColumnElement[Any]:
    """``value``, or NULL on a file that never recorded the figure ``name``."""
    return case((_IS_RECORDED[name], value)) if name in _IS_RECORDED else value


def parameters_for(absent: Collection[tuple[str, str]]) -> dict[str, bool]:
    """The parameters for a file that lacks the ``absent`` columns, each given as its table and its name."""
    return {_IS_RECORDED[name].key: False for name, column in _STORED_AS.items() if ("sessions", column) in absent}
