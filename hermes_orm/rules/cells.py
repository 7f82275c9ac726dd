"""Reading text and JSON out of cells, which in SQLite can hold anything."""

from __future__ import annotations

import json
import math
import re
from operator import methodcaller
from typing import Any

JsonObject = dict[str, Any]

MAX_JSON_DEPTH = 200
_SURROGATE = re.compile("[\ud800-\udfff]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")

decode = methodcaller("decode", "utf-8", "replace")


class _TooDeep(ValueError):
    pass


def _finite(digits: str) -> float | None:
    number = float(digits)
    return number if math.isfinite(number) else None


_JSON = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def as_text(cell: object) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    return str(decode(cell) if isinstance(cell, bytes) else cell)


def without_surrogates(text: str) -> str:
    """Replace what cannot be encoded, and so cannot be printed or stored, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def parse_json(text: str, *, leading: bool = False) -> Any:
    """Parse JSON, or just a ``leading`` value. Raises ``ValueError`` if it is malformed or nested too deeply."""
    try:
        value, end = _JSON.raw_decode(text if leading else (text := text.strip(" \t\n\r")))
    except RecursionError:
        raise _TooDeep from None
    if end < len(text) and not leading:
        raise ValueError("There is more after the value.")
    if end > 2 * MAX_JSON_DEPTH and text.count("[") + text.count("{") > MAX_JSON_DEPTH and _too_deep(value):
        raise _TooDeep
    if _SURROGATE_ESCAPE.search(text):
        value = _JSON.decode(without_surrogates(to_json(value)))
    return value


def _too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = [item.values() if isinstance(item, dict) else item for item in level if type(item) in (dict, list)]
        if not containers:
            return False
        level = [item for container in containers for item in container]  # type: ignore[attr-defined]
    return True


def _unwrapped(cell: object) -> Any:
    value: Any = as_text(cell) or None
    while isinstance(value, str):
        value = parse_json(value)
    return value


def json_value(cell: object) -> Any:
    """The value in a JSON cell, however many times Hermes encoded it. None if there is none, or it is unreadable."""
    try:
        return _unwrapped(cell)
    except ValueError:
        return None


def json_problem(cell: object, encoded_once: bool) -> str | None:
    """Why a JSON cell is unreadable, if it is."""
    try:
        parse_json(as_text(cell) or "") if encoded_once else _unwrapped(cell)
    except ValueError as error:
        return f"is JSON nested more than {MAX_JSON_DEPTH} deep" if isinstance(error, _TooDeep) else "is not valid JSON"
    return None


def json_object(cell: object) -> JsonObject | None:
    value = json_value(cell)
    return value if isinstance(value, dict) else None


def metadata_value(cell: object, key: str) -> Any:
    """One value of a ``display_metadata``. A gateway fills that on every request, so it is parsed only if need be."""
    text = as_text(cell) or ""
    return (json_object(text) or {}).get(key) if key in text else None


to_json = json.JSONEncoder(ensure_ascii=False).encode


def without_nul(text: str) -> str:
    """PostgreSQL and most readers of CSV reject NUL. U+2400 is its visible symbol."""
    return text.replace("\0", "\u2400")
