"""A report as tables with bars, which fit 80 columns and need no colour."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from rich.console import Console

from ..queries.report_figures import TOP, Figures, Grouping, Sums
from ..rules.unix_times import to_local
from .caveats import caveats
from .output import counted, dollars, escape_controls, one_line
from .tables import console, print_bars

_WIDEST = 120


def print_report(figures: Figures, by: Sequence[Grouping], failed: Sequence[str]) -> None:
    screen, period = console(), figures.period
    screen.width = min(screen.width, _WIDEST)
    bounds = (("from", period.since), ("until", period.until))
    span = "".join(f" {word} {to_local(bound, period.zone):%Y-%m-%d %H:%M}" for word, bound in bounds if bound)
    profiles = one_line(", ".join(profile.name for profile in figures.profiles))
    screen.print(f"Hermes usage of {profiles or 'no profile'}{span}", style="bold")
    for line in (*_headline(figures), *caveats(figures, by, failed)):
        screen.print(escape_controls(line))
    for names in by:
        rows = [
            ([_label(figures, *pair) for pair in zip(names, key, strict=True)], spend)
            for key, spend in figures.tables[names]
        ]
        _print_spend(screen, [name.replace("_", " ").capitalize() for name in names], rows)
    several = len(figures.profiles) > 1
    top = [
        ([f"{one_line(c.profile)}: " * several + one_line(c.title or "Untitled"), one_line(c.id)], c.spend)
        for c in figures.conversations
    ]
    _print_spend(screen, ["Top conversations", "Id"], top, bars=False)
    _print_tools(screen, figures)
    _print_skills(screen, figures)


def _headline(figures: Figures) -> Iterator[str]:
    total, turns = figures.total, figures.turns
    if figures.conversations:
        calls = sum(tool["calls"] for tool in figures.tools)
        yield f"{total.total_tokens:,} tokens, {dollars(total.cost_usd)}, {counted(calls, 'tool call')}"
        counts = [f"{total.input_tokens:,} input", f"{total.output_tokens:,} output"]
        if total.cache_read_tokens is not None:  # The earliest files did not record these.
            counts += [f"{total.cache_read_tokens:,} cache reads", f"{total.cache_write_tokens:,} cache writes"]
        yield ", ".join(counts)
        if total.cache_hit_rate is not None:
            yield f"Cache hit rate: {total.cache_hit_rate:.1%} of prompt tokens"
    else:
        yield "No usage."
    if turns.median_seconds is not None:
        times = f"median {_seconds(turns.median_seconds)}, 95th percentile {_seconds(turns.p95_seconds)}"
        yield f"{counted(turns.count, 'turn')}: {times}"
    elif turns.count:
        yield f"{counted(turns.count, 'turn')}, whose times do not tell how long they took"


def _print_tools(screen: Console, figures: Figures) -> None:
    tools = figures.tools[:TOP]
    has_details = any("failures" in tool for tool in tools)
    cells = [
        [one_line(tool["name"] or "(unnamed)"), f"{tool['calls']:,}"]
        + ([f"{tool['failures']:,}", _seconds(tool["median_seconds"])] if has_details else [])
        for tool in tools
    ]
    print_bars(
        screen,
        ["Top tools"],
        ["Calls", *["Failures", "Median"] * has_details],
        cells,
        [tool["calls"] for tool in tools],
    )


def _print_skills(screen: Console, figures: Figures) -> None:
    skills = figures.skills[:TOP]
    cells = [[one_line(skill["name"]), *(f"{skill[n]:,}" for n in ("uses", "typed", "sessions"))] for skill in skills]
    print_bars(screen, ["Top skills"], ["Uses", "Typed", "Sessions"], cells, [skill["uses"] for skill in skills])


def _label(figures: Figures, dimension: str, value: Any) -> str:
    if dimension == "cron_job" and value in figures.job_names:
        return one_line(f"{figures.job_names[value]} ({value})")
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M %z}"
    return one_line(value) or ("(main loop)" if dimension == "task" else "(none)")


def _seconds(seconds: float | None) -> str:
    return "unknown" if seconds is None else f"{seconds:,.{2 if seconds < 1 else 1}f} s"


def _print_spend(screen: Console, labels: list[str], rows: list[tuple[list[str], Sums]], bars: bool = True) -> None:
    """Print a table of tokens and cost. The bars show cost, or tokens if no row has a cost."""
    priced = any(spend.cost_usd for _, spend in rows)
    cells = [
        [
            *names,
            f"{spend.total_tokens:,}",
            f"{spend.unpriced_tokens:,}" * bool(spend.unpriced_tokens),
            dollars(spend.cost_usd),
        ]
        for names, spend in rows
    ]
    sizes = [spend.cost_usd or 0 if priced else spend.total_tokens for _, spend in rows]
    print_bars(screen, labels, ["Tokens", "Unpriced", "Cost"], cells, sizes if bars else [])
