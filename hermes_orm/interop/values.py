"""Converts values to text or JSON, for the formats that cannot hold them as they are."""

from __future__ import annotations

import json
import math
from datetime import date, time, timedelta
from enum import Enum
from typing import Any

from ..rules.cells import without_nul as without_nul
from ..rules.cells import without_surrogates


def to_text(value: Any) -> str:
    """Any value as text. Bytes become ``\\x`` and hex digits."""
    match value:
        case Enum():
            return value.name
        case str():
            return without_surrogates(value)
        case bytes() | memoryview() | bytearray():
            return "\\x" + value.hex()
        case bool() | dict() | list() | tuple():
            return to_json(value)
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return str(value.total_seconds())
    return without_surrogates(str(value))


_encode = json.JSONEncoder(allow_nan=False, default=to_text).encode


def to_json(value: Any) -> str:
    """Strict JSON in ASCII, so it is safe on any terminal. Infinity and NaN become strings."""
    try:
        return _encode(value)
    except ValueError:
        return _encode(json.loads(json.dumps(value, default=to_text), parse_constant=str))
