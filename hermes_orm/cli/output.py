"""Helpers for printing. Control characters from a database are escaped, so that they cannot act on the terminal."""

from __future__ import annotations

import json
import re
from datetime import datetime
from typing import Any

import click

from ..interop.values import to_json, to_text
from ..rules.unix_times import to_local

# Control characters other than tab and line feed, and the Unicode characters that separate lines or change the text's
# direction.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_CELL_CHARACTERS = 500


def escape_controls(text: str) -> str:
    """Replace control characters with visible escapes, such as ``\\x1b``. Line breaks and tabs stay."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def one_line(value: object, limit: int = _CELL_CHARACTERS) -> str:
    text = "" if value is None else to_text(value)
    return escape_controls(re.sub(r"\r?\n|\t", " ", text[:limit])) + "…" * (len(text) > limit)


def local_time(moment: datetime | None) -> str:
    return "unknown" if moment is None else to_local(moment).strftime("%Y-%m-%d %H:%M")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "no price"
    return "<$0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"


def print_json(value: Any) -> None:
    click.echo(json.dumps(json.loads(to_json(value)), indent=2))


def note(text: str) -> None:
    """Print to standard error, so that the text stays out of piped output."""
    click.echo(text, err=True)
