"""Printing. Whatever comes from a database is shown as text, and never acts on the terminal."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import click
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table

from ..decoding.times import to_local
from ..interop.values import spelt, to_json

# Control characters but tab and line feed, and those that turn the direction of the text around.
_ACTIVE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_CELL_CHARACTERS = 500
_NARROW = 30  # A column up to this wide is never wrapped.


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def inert(text: str) -> str:
    """Spell out control characters as escapes, keeping the lines."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def one_line(value: object, limit: int = _CELL_CHARACTERS) -> str:
    text = "" if value is None else spelt(value)
    return inert(re.sub(r"\r?\n|\t", " ", text[:limit])) + "…" * (len(text) > limit)


def local_time(moment: datetime | None) -> str:
    return "unknown" if moment is None else to_local(moment).strftime("%Y-%m-%d %H:%M")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def print_json(value: Any) -> None:
    click.echo(json.dumps(json.loads(to_json(value)), indent=2))


def note(text: str) -> None:
    click.echo(text, err=True)


def table(*columns: Column, expand: bool = False) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, expand=expand)


def print_fields(fields: Iterable[tuple[str, str]]) -> None:
    """Print names and values, one pair to a line."""
    pairs = list(fields)
    width = max(cell_len(name) for name, _ in pairs)
    for name, value in pairs:
        click.echo(f"{name}{' ' * (width - cell_len(name))}  {value}".rstrip())


def print_rows(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table or, where that would not fit the screen, one record after another."""
    screen, headers = console(), list(map(one_line, names))
    cells, textual = [], set()
    for row in rows:
        cells.append(["NULL" if value is None else one_line(value) for value in row])
        textual |= {place for place, value in enumerate(row) if not isinstance(value, int | float | None)}
    widths = [max(map(cell_len, column)) for column in zip(headers, *cells, strict=True)]
    if cells and sum(min(width, _NARROW) + 2 for width in widths) > screen.width:
        for number, record in enumerate(cells):
            click.echo(nl=number > 0)
            print_fields(zip(headers, record, strict=True))
        return
    shown = table(
        *(
            Column(header, justify="left" if place in textual else "right", no_wrap=width <= _NARROW, overflow="fold")
            for place, (header, width) in enumerate(zip(headers, widths, strict=True))
        )
    )
    for record in cells:
        shown.add_row(*record)
    screen.print(shown)
