"""A report's cost and tokens by day and model, drawn with matplotlib."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from datetime import date
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import BadInput, MissingExtra
from ..interop.atomic import replacing
from .figures import Figures
from .output import one_line

GROUPING = ("day", "model")
_MOST_MODELS = 9
_PANELS = (("cost_usd", "Cost (USD)"), ("total_tokens", "Tokens"))


def check(file: Path) -> None:
    """Refuse before the report is worked out."""
    if file.suffix.lower() not in (".png", ".svg"):
        raise BadInput(f"The ending of {file.name} names no kind of plot. Use .png or .svg.")
    if find_spec("matplotlib") is None:
        raise MissingExtra("--plot", "plot")


def draw(figures: Figures, file: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.dates import DateFormatter
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator

    # Names are text, never formulas. One that the font lacks shows as boxes, which needs no warning as well.
    style: Any = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}
    with rc_context(style), warnings.catch_warnings(action="ignore", category=UserWarning):
        picture = Figure(figsize=(10, 6), layout="constrained")
        panels = picture.subplots(len(_PANELS), sharex=True)
        for axes, (figure, label) in zip(panels, _PANELS, strict=True):
            bars = _stack(axes, _series(figures, figure))
            axes.set_ylabel(label)
            axes.spines[["top", "right"]].set_visible(False)
        panels[-1].yaxis.set_major_formatter(EngFormatter())
        panels[-1].xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))  # Whole days.
        panels[-1].xaxis.set_major_formatter(DateFormatter("%Y-%m-%d"))  # type: ignore[no-untyped-call]
        if bars:
            picture.legend(bars.values(), bars.keys(), loc="outside right center", frameon=False)
        unpriced = f"{figures.total.unpriced_tokens:,} tokens have no price"
        picture.suptitle(f"Hermes usage by day and model (the split by day is an estimate; {unpriced})")
        with replacing(file) as draft:
            picture.savefig(draft, format=file.suffix[1:].lower())


def _series(figures: Figures, figure: str) -> dict[str, dict[date, float]]:
    """One figure for each model and day. The models come in the same order, and so colours, for every figure."""
    rows = [(day, model, spend) for (day, model), spend in figures.table(GROUPING) if day is not None]
    tokens: Counter[str] = Counter()
    for _, model, spend in rows:
        tokens[model] += spend.total_tokens
    labels = {model: one_line(model, 40) for model, _ in tokens.most_common(_MOST_MODELS)}
    series: dict[str, dict[date, float]] = {label: defaultdict(float) for label in labels.values()}
    for day, model, spend in rows:
        series.setdefault(labels.get(model, "(others)"), defaultdict(float))[day] += getattr(spend, figure) or 0
    return series


def _stack(axes: Any, series: dict[str, dict[date, float]]) -> dict[str, Any]:
    bars: dict[str, Any] = {}
    heights: defaultdict[date, float] = defaultdict(float)
    for label, days in series.items():
        below = [heights[day] for day in days]
        bars[label] = axes.bar(list(days), list(days.values()), bottom=below)
        heights.update({day: heights[day] + size for day, size in days.items()})
    axes.use_sticky_edges = False
    axes.set_ylim(bottom=0)
    return bars
