"""Reading text and JSON from cells. A cell is one stored value, and in SQLite it can have any type."""

from __future__ import annotations

import json
import math
import re
from operator import methodcaller
from typing import Any

JsonObject = dict[str, Any]

# Deeper JSON counts as unreadable, because Python could exceed its recursion limit while handling it.
MAX_JSON_DEPTH = 200
_SURROGATE = re.compile("[\ud800-\udfff]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")

decode = methodcaller("decode", "utf-8", "replace")  # Turns bytes into text, with U+FFFD for invalid bytes.


class _TooDeep(ValueError):
    pass


def _finite(digits: str) -> float | None:
    """Read NaN and infinity as None, because standard JSON cannot hold them."""
    number = float(digits)
    return number if math.isfinite(number) else None


_JSON = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def as_text(cell: object) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    return str(decode(cell) if isinstance(cell, bytes) else cell)


def without_surrogates(text: str) -> str:
    """Replace lone surrogates with U+FFFD. They have no UTF-8 encoding, so they cannot be printed or stored."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def parse_json(text: str, *, leading: bool = False) -> Any:
    """Parse JSON. Raises ``ValueError`` if it is malformed or nested too deeply.

    With ``leading``, parse the value at the start of the text and ignore whatever follows it.
    """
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


def _fully_decoded(cell: object) -> Any:
    value: Any = as_text(cell) or None
    while isinstance(value, str):
        value = parse_json(value)
    return value


def json_value(cell: object) -> Any:
    """The value in a JSON cell, however many times Hermes encoded it. None if there is none, or it is unreadable."""
    try:
        return _fully_decoded(cell)
    except ValueError:
        return None


def json_problem(cell: object, encoded_once: bool) -> str | None:
    """Say why a JSON cell is unreadable, or return None if it is readable.

    Unless ``encoded_once`` is set, a JSON string is decoded again, as ``json_value`` does.
    """
    try:
        parse_json(as_text(cell) or "") if encoded_once else _fully_decoded(cell)
    except ValueError as error:
        return f"is JSON nested more than {MAX_JSON_DEPTH} deep" if isinstance(error, _TooDeep) else "is not valid JSON"
    return None


def json_object(cell: object) -> JsonObject | None:
    value = json_value(cell)
    return value if isinstance(value, dict) else None


def metadata_value(cell: object, key: str) -> Any:
    """Return one value from a ``display_metadata`` cell.

    A gateway fills this column for every request. To save time, the JSON is parsed only if its text contains the key.
    """
    text = as_text(cell) or ""
    return (json_object(text) or {}).get(key) if key in text else None


to_json = json.JSONEncoder(ensure_ascii=False).encode


def without_nul(text: str) -> str:
    """Replace NUL with its visible symbol, U+2400, because PostgreSQL and most CSV readers reject NUL."""
    return text.replace("\0", "\u2400")
