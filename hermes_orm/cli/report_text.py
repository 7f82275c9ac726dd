"""A report as tables with bars, which fit 80 columns and need no colour."""

from __future__ import annotations

from collections.abc import Sequence

from rich.console import Console

from .bars import print_bars
from .figures import TIMES, TOP, Figures
from .output import console, counted, inert, one_line
from .spend import Grouping, Spend

_WIDEST = 120


def caveats(figures: Figures, by: Sequence[Grouping], failed: Sequence[str]) -> list[str]:
    """What a reader must know so as not to trust the figures too far."""
    total, found = figures.total, []
    if failed:
        found.append(f"Incomplete: these profiles could not be read: {', '.join(failed)}.")
    if figures.drifted:
        found.append(f"Unreliable: columns are gone from {', '.join(figures.drifted)}: see `hermes-orm drift`.")
    if figures.strays:
        found.append(f"Unreadable cells in {counted(figures.strays, 'row')} are left out: see `hermes-orm info`.")
    if total.unpriced_tokens:
        share = total.unpriced_tokens / total.total_tokens
        found.append(f"{total.unpriced_tokens:,} tokens ({share:.1%}) have no price, and are in no cost.")
    elif total.total_tokens:
        found.append("0 tokens have no price.")
    if total.total_tokens and (figures.period.bounded or any(name in TIMES for names in by for name in names)):
        found.append("The split by day is an estimate: a session's usage is shared among its replies.")
    return found


def print_report(figures: Figures, by: Sequence[Grouping], failed: Sequence[str]) -> None:
    screen, period, total = console(), figures.period, figures.total
    screen.width = min(screen.width, _WIDEST)
    bounds = (("from", period.since), ("until", period.until))
    span = "".join(f" {word} {bound.astimezone(period.zone):%Y-%m-%d %H:%M}" for word, bound in bounds if bound)
    screen.print(f"Hermes usage of {one_line(', '.join(figures.profiles)) or 'no profile'}{span}", style="bold")
    if figures.conversations:
        screen.print(f"{total.total_tokens:,} tokens, {_cost(total)}, {counted(figures.tools.total(), 'tool call')}")
    else:
        screen.print("No usage.")
    for line in caveats(figures, by, failed):
        screen.print(inert(line))
    for names in by:
        rows = [
            ([_label(*pair) for pair in zip(names, key, strict=True)], spend) for key, spend in figures.table(names)
        ]
        _print_spend(screen, [name.replace("_", " ").capitalize() for name in names], rows)
    several = len(figures.profiles) > 1
    top = [
        ([f"{c.profile}: " * several + one_line(c.title or "Untitled"), one_line(c.id)], c.spend)
        for c in figures.conversations
    ]
    _print_spend(screen, ["Top conversations", "Id"], top, bars=False)
    tools = figures.tools.most_common(TOP)
    cells = [[one_line(name or "(unnamed)"), f"{calls:,}"] for name, calls in tools]
    print_bars(screen, ["Top tools"], ["Calls"], cells, [calls for _, calls in tools])


def _label(dimension: str, value: object) -> str:
    return one_line(value) or ("(main loop)" if dimension == "task" else "(none)")


def _cost(spend: Spend) -> str:
    if spend.cost_usd is None:
        return "no price"
    return "<$0.01" if 0 < spend.cost_usd < 0.005 else f"${spend.cost_usd:,.2f}"


def _print_spend(screen: Console, labels: list[str], rows: list[tuple[list[str], Spend]], bars: bool = True) -> None:
    """Bars show cost or, where nothing has one, tokens."""
    priced = any(spend.cost_usd for _, spend in rows)
    cells = [
        [*names, f"{spend.total_tokens:,}", f"{spend.unpriced_tokens:,}" * bool(spend.unpriced_tokens), _cost(spend)]
        for names, spend in rows
    ]
    sizes = [spend.cost_usd or 0 if priced else spend.total_tokens for _, spend in rows]
    print_bars(screen, labels, ["Tokens", "Unpriced", "Cost"], cells, sizes if bars else [])
