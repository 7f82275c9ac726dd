"""Checks what a test gives the ``Builder``, and turns it into what Hermes would store."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, NamedTuple

from sqlalchemy import Column, Integer, Text

from ..errors import BadInput
from ..models import HermesSession
from ..models.times import Epoch
from ..rules.cells import without_surrogates
from ..rules.spend.counters import MAX_COST, MAX_COUNTER
from ..rules.unix_times import to_utc, valid_seconds

_TIME_COLUMNS = {"started": "started_at", "ended": "ended_at"}
_CALL = "Give calls as a list of (name, arguments, result), such as [('terminal', {'command': 'df'}, 'Half full')]."


class Call(NamedTuple):
    name: str
    arguments: str  # As JSON.
    result: str


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise BadInput(f"{name} must be a str, not {type(value).__name__}.")
    return without_surrogates(value)


def count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or not 0 <= int(value) <= MAX_COUNTER:
        raise BadInput(f"{name} must be a whole number from 0 to {MAX_COUNTER:,}.")
    return int(value)


def dollars(name: str, value: Any) -> float:
    if not isinstance(value, Real | Decimal) or not 0 <= float(value) <= MAX_COST:
        raise BadInput(f"{name} must be a number of dollars from 0 to {MAX_COST:,}, or None if it is not known.")
    return float(value)


def seconds(name: str, value: object) -> float:
    found = valid_seconds(to_utc(value).timestamp() if isinstance(value, date) else value)
    if found is None:
        raise BadInput(f"{name} must be a time from 1970 to 2102: a datetime, a date, ISO 8601 text or Unix seconds.")
    return found


def calls(given: Iterable[Any]) -> list[Call]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise BadInput(_CALL)
    found = []
    for call in given:
        match call:
            case (str(name), Mapping() as arguments, result):
                as_text = result if isinstance(result, str) else _json("A call's result", result)
                found.append(Call(name, _json("A call's arguments", dict(arguments)), without_surrogates(as_text)))
            case _:
                raise BadInput(_CALL)
    return found


def session_cells(given: Mapping[str, Any]) -> dict[str, Any]:
    """Turn keyword arguments into a row of ``sessions``. A None is left out, so that the column gets its default."""
    columns, cells = HermesSession.__mapper__.local_table.columns, {}
    for name, value in given.items():
        column = _TIME_COLUMNS.get(name, name)
        if column not in columns:
            raise BadInput(_not_a_column(name, [*columns.keys(), *_TIME_COLUMNS]))
        if column in cells:
            raise BadInput(f"{column} is given twice, with and without '_at'. Give one of them.")
        if value is not None:
            cells[column] = _cell(name, columns[column], value)
    return cells


def _cell(name: str, column: Column[Any] | Any, value: Any) -> Any:
    if isinstance(column.type, Epoch):
        return seconds(name, value)
    if column.info["json"] and not isinstance(value, str):
        return _json(name, value)
    if isinstance(column.type, Text):
        return text(name, value)
    return count(name, value) if isinstance(column.type, Integer) else dollars(name, value)


def _not_a_column(name: str, known: list[str]) -> str:
    if hasattr(HermesSession, name):
        return (
            f"{name} is worked out from what Hermes stores, so it cannot be set. Give stored columns, such as "
            "user_id for owner_id, or cwd for project. Messages, tokens and cost_usd go to turn()."
        )
    advice = "".join(f" Did you mean {close}?" for close in get_close_matches(name, known, 1))
    return f"A session has no column {name}.{advice}"


def _json(name: str, value: object) -> str:
    try:
        return json.dumps(value)
    except (TypeError, ValueError) as error:
        raise BadInput(f"{name} cannot be written as JSON: {error}.") from None
