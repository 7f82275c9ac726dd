"""A report's cost and tokens by day and model, drawn with matplotlib."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import BadInput, MissingExtra
from ..interop.atomic import replacing
from ..queries.report_figures import Figures
from .output import one_line

GROUPING = ("day", "model")
_MOST_MODELS = 9
_LABEL_WIDTH = 32
_PANELS = (("cost_usd", "Cost (USD)"), ("total_tokens", "Tokens"))


def check(file: Path) -> None:
    """Raise if the plot could not be drawn, so that the user does not first wait for the report."""
    if file.suffix.lower() not in (".png", ".svg"):
        raise BadInput(f"The ending of {file.name} names no kind of plot. Use .png or .svg.")
    if find_spec("matplotlib") is None:
        raise MissingExtra("--plot", "plot")


def draw(figures: Figures, file: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.dates import DateFormatter
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator

    # A "$" in a model's name must not start a formula. A character that the font lacks shows as a box, so matplotlib's
    # warning about it is silenced.
    style: Any = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}
    with rc_context(style), warnings.catch_warnings(action="ignore", category=UserWarning):
        picture = Figure(figsize=(10, 6), layout="constrained")
        panels = picture.subplots(len(_PANELS), sharex=True)
        for axes, (figure, label) in zip(panels, _PANELS, strict=True):
            series = _series(figures, figure)
            bars = _stack(axes, (days for _, days in series))
            axes.set_ylabel(label)
            axes.spines[["top", "right"]].set_visible(False)
        panels[-1].yaxis.set_major_formatter(EngFormatter())
        panels[-1].xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))  # Whole days.
        panels[-1].xaxis.set_major_formatter(DateFormatter("%Y-%m-%d"))  # type: ignore[no-untyped-call]
        if bars:
            picture.legend(bars, [name for name, _ in series], loc="outside right center", frameon=False)
        unpriced = f"{figures.total.unpriced_tokens:,} tokens have no price"
        picture.suptitle(f"Hermes usage by day and model (the split by day is an estimate; {unpriced})")
        with replacing(file) as draft:
            picture.savefig(draft, format=file.suffix[1:].lower())


def _series(figures: Figures, figure: str) -> list[tuple[str, dict[date, float]]]:
    """Return each model's label, with its daily values of the column ``figure``.

    Models are always ordered by tokens, so that each has the same colour in both panels.
    """
    rows = [(day, model, spend) for (day, model), spend in figures.tables[GROUPING] if day is not None]
    tokens: Counter[str] = Counter()
    for _, model, spend in rows:
        tokens[model] += spend.total_tokens
    named: dict[str, dict[date, float]] = {model: defaultdict(float) for model, _ in tokens.most_common(_MOST_MODELS)}
    others: dict[date, float] = defaultdict(float)
    for day, model, spend in rows:
        named.get(model, others)[day] += getattr(spend, figure) or 0
    series = [(_label(model), days) for model, days in named.items()]
    return [*series, ("(others)", others)] if others else series


def _label(model: str) -> str:
    """Wrap a model's name for the legend. A very long one loses its middle, since names tend to differ at the ends."""
    name, part = one_line(model), _LABEL_WIDTH
    shown = name if len(name) <= 3 * part else f"{name[:part]}…{name[1 - 2 * part :]}"
    return "\n".join(shown[start : start + part] for start in range(0, len(shown), part))


def _stack(axes: Any, series: Iterable[dict[date, float]]) -> list[Any]:
    bars = []
    heights: defaultdict[date, float] = defaultdict(float)
    for days in series:
        bars.append(axes.bar(list(days), list(days.values()), bottom=[heights[day] for day in days]))
        heights.update({day: heights[day] + size for day, size in days.items()})
    axes.use_sticky_edges = False
    axes.set_ylim(bottom=0)
    return bars
