"""``report``: its options, and its figures as JSON."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ..errors import BadInput
from ..profiles import absolute, refuse_hermes_file
from ..queries._period import Period, zone_of
from ..queries._usage import DIMENSIONS
from . import plot
from .figures import Figures
from .moments import moment
from .options import Source, command, names_option
from .output import note, one_line, print_json
from .report_text import caveats, print_report
from .spend import Grouping

_BY = (*DIMENSIONS, "profile")


@command
@click.option("--since", metavar="TIME", help="The start: 2026-06-01, 2026-06, '2026-06-01 14:30', today or 7d.")
@click.option("--until", metavar="TIME", help="The end, which is not included: 2026-07-01 ends with 30 June.")
@names_option(
    "--by",
    _BY,
    default=["day", "model", "source", "profile"],
    help=f"A table to show, by one of {', '.join(_BY)}, or by several with commas. Repeat it for more tables.",
)
@click.option("--tz", metavar="ZONE", help="The time zone of days and times, such as Europe/Berlin. By default, local.")
@click.option("--plot", "picture", type=Path, metavar="FILE", help="Draw spend by day and model, to .png or .svg.")
def report(
    source: Source,
    since: str | None,
    until: str | None,
    by: list[Grouping],
    tz: str | None,
    picture: Path | None,
    as_json: bool,
) -> None:
    """Show tokens and cost by day, model, source and profile, and the top conversations and tools.

    It reads every profile, unless one is named.
    """
    zone = zone_of(tz)
    period = Period.of(moment("--since", since, zone), moment("--until", until, zone), zone)
    if period.since and period.since == period.until:
        raise BadInput("The period is empty, because --until is not included. Give the day or month after the last.")
    if picture:
        plot.check(picture)
        for database in source.profiles().values():
            refuse_hermes_file(absolute(picture), database)
    figures = Figures(period, [*by, plot.GROUPING] if picture else by)
    source.each(figures.add)
    if as_json:
        print_json(_document(figures, by, source.failed))
    else:
        print_report(figures, by, list(source.failed))
    if picture and figures.profiles:
        plot.draw(figures, absolute(picture))
        note(f"Drew {one_line(picture)}.")


def _document(figures: Figures, by: list[Grouping], failed: dict[str, str]) -> dict[str, Any]:
    return {
        "since": figures.period.since,
        "until": figures.period.until,
        "profiles": figures.profiles,
        "failed_profiles": failed,
        "total": figures.total.as_dict(),
        "by": {
            ",".join(names): [
                dict(zip(names, key, strict=True)) | spend.as_dict() for key, spend in figures.table(names)
            ]
            for names in by
        },
        "conversations": [
            {"profile": top.profile, "id": top.id, "title": top.title, **top.spend.as_dict()}
            for top in figures.conversations
        ],
        "tools": [{"name": name, "calls": calls} for name, calls in figures.tools.most_common()],
        "notes": caveats(figures, by, list(failed)),
    }
