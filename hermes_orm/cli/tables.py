"""Prints tables. It lays them out itself, because Rich's ``Table`` would take half a millisecond for each row."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest
from typing import Any

import click
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from .output import one_line

_GAP = "  "
_LONGEST_BAR = 20
_SHORTEST_BAR = 8
_NARROWEST_LABEL = 10  # A date stays on one line.
_NARROWEST_CELL = 30  # In the rows of a query, a column up to this wide is never wrapped.


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_fields(fields: Iterable[tuple[str, str]]) -> None:
    """Print names and values, one pair to a line."""
    pairs = list(fields)
    width = max(cell_len(name) for name, _ in pairs)
    for name, value in pairs:
        click.echo(f"{name}{' ' * (width - cell_len(name))}  {value}".rstrip())


def print_rows(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table or, where that would not fit the screen, one record after another."""
    screen, headers = console(), list(map(one_line, names))
    cells, labels = [], set()
    for row in rows:
        cells.append(["NULL" if value is None else one_line(value) for value in row])
        labels |= {place for place, value in enumerate(row) if not isinstance(value, int | float | None)}
    widths = [max(map(cell_len, column)) for column in zip(headers, *cells, strict=True)]
    if cells and sum(min(width, _NARROWEST_CELL) + len(_GAP) for width in widths) > screen.width:
        for number, record in enumerate(cells):
            click.echo(nl=number > 0)
            print_fields(zip(headers, record, strict=True))
        return
    _print_table(screen, headers, cells, labels, dict.fromkeys(range(len(headers)), _NARROWEST_CELL))


def print_bars(
    screen: Console, labels: list[str], numbers: list[str], cells: list[list[str]], sizes: Sequence[float]
) -> None:
    """Print a table of a report, if it has rows, with a bar for each of ``sizes``."""
    if cells:
        screen.line()
        places = range(len(labels))
        _print_table(screen, labels + numbers, cells, places, dict.fromkeys(places, _NARROWEST_LABEL), sizes)


def _print_table(
    screen: Console,
    headers: list[str],
    cells: list[list[str]],
    labels: Collection[int],
    narrowest: dict[int, int],
    sizes: Sequence[float] = (),
) -> None:
    """Print a table without cutting any cell. Columns at the positions in ``labels`` align left, and others right.

    ``narrowest`` maps each column that may wrap to its minimum width. If the screen is too narrow, those columns wrap.
    The bars for ``sizes`` are left out if they would not fit even then.
    """
    headers, *cells = ([_printable(cell, screen.encoding) for cell in row] for row in (headers, *cells))
    widths = [max(map(cell_len, column)) for column in zip(headers, *cells, strict=True)]
    least = sum(min(width, narrowest.get(place, width)) for place, width in enumerate(widths))
    most = max(sizes, default=0) if least + len(_GAP) * len(widths) + _SHORTEST_BAR <= screen.width else 0
    gaps = len(_GAP) * (len(widths) if most else len(widths) - 1)
    spare = screen.width - sum(widths) - gaps
    bar = max(_SHORTEST_BAR, min(_LONGEST_BAR, spare)) if most else 0
    for _ in range(bar - spare):
        widest = max(narrowest, key=widths.__getitem__)
        if widths[widest] > narrowest[widest]:
            widths[widest] -= 1
    block, rule = "#-" if screen.options.ascii_only else "█─"

    def lines(row: list[str]) -> list[str]:
        wrapped = [_wrap(screen, cell, width) for cell, width in zip(row, widths, strict=True)]
        return [_line(parts, widths, labels) for parts in zip_longest(*wrapped, fillvalue="")]

    shown: list[Segment] = []
    for line in lines(headers):
        shown += Segment(line, Style(bold=True)), Segment.line()
    shown.append(Segment(rule * (sum(widths) + gaps + bar) + "\n"))
    for row, size in zip_longest(cells, sizes):
        first, *others = lines(row)
        shown.append(Segment(first))
        if most and (length := round(bar * size / most)):
            shown.append(Segment(_GAP + block * length, Style(color="cyan")))
        shown.append(Segment("\n".join(["", *others, ""])))
    screen.print(Segments(shown), crop=False)


def _printable(cell: str, encoding: str) -> str:
    """Escape the characters that the terminal cannot encode, so that the cell is measured as it will be printed."""
    return cell.encode(encoding, "backslashreplace").decode(encoding)


def _wrap(screen: Console, cell: str, width: int) -> list[str]:
    return [cell] if cell_len(cell) <= width else [line.plain for line in Text(cell).wrap(screen, width)]


def _line(parts: Sequence[str], widths: list[int], labels: Collection[int]) -> str:
    padding = [" " * (width - cell_len(part)) for part, width in zip(parts, widths, strict=True)]
    pairs = enumerate(zip(parts, padding, strict=True))
    return _GAP.join(part + pad if place in labels else pad + part for place, (part, pad) in pairs).rstrip()
