"""The SQL functions behind derived attributes. Each depends on its arguments alone.

They take text as BLOBs, because it can be invalid UTF-8.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Any

from ..errors import BadInput
from ..rules import calls, cells, content, unix_times
from ..rules.spend import counters


def functions() -> dict[str, Callable[..., Any]]:
    """Return the functions for one connection, by name."""
    # Both are worth caching: a query asks for the tool calls of one row one after another, and passes the same search
    # terms for every row.
    calls_of, terms_of = lru_cache(maxsize=1)(calls.calls), lru_cache(maxsize=8)(json.loads)

    def holds(cell: bytes | None, terms: str) -> bool:
        text = content.fold_for_search(cells.as_text(cell) or "")
        return all(term in text for term in terms_of(terms))

    return {
        "hermes_call_arguments": lambda cell, position: calls_of(cell)[position].arguments_text,
        "hermes_text": lambda role, *others: content.read_message(cells.as_text(role), *others).text,
        "hermes_sender": lambda role, *others: content.read_message(cells.as_text(role), *others).sender,
        "hermes_is_summary": lambda role, *others: content.is_summary(cells.as_text(role), *others),
        "hermes_holds": holds,
        "hermes_object": lambda cell: None if (found := cells.json_object(cell)) is None else cells.to_json(found),
        "hermes_json_problem": cells.json_problem,
        "hermes_is_utf8": lambda cell: cell is None or cells.decode(cell).encode() == cell,
        "hermes_is_too_dear": counters.is_implausible_cost,
        "hermes_seconds": lambda cell: unix_times.valid_seconds(cells.as_text(cell)),
        "hermes_time": unix_times.utc_text,
        "hermes_utc": _utc,
        "hermes_uuid": _uuid,
    }


def _utc(text: str | None) -> str | None:
    try:
        moment = unix_times.to_utc(datetime.fromisoformat(text)) if text else None
    except (TypeError, ValueError):
        raise BadInput("A time was compared with text that is not ISO 8601. Convert that column first.") from None
    return moment.replace(tzinfo=None).isoformat(" ", "microseconds") if moment else None


def _uuid(cell: bytes | None) -> str | None:
    text = cells.as_text(cell)
    try:
        return text and str(uuid.UUID(text))
    except ValueError:
        return text
