"""``report``: what it reads, and its figures as JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from ..database import HermesDB
from ..engine.backends import backend_of
from ..models.loading import QUESTION, Question
from ..profiles import EVERY, absolute, profile_name, refuse_hermes_file
from ..queries.period import Period
from ..queries.report_figures import Figures, Grouping, Profile, Sums, with_subagents
from ..queries.strays import DataQuality, data_quality_of
from ..rules.spend.counters import COUNTERS
from . import plot
from .caveats import caveats
from .chosen import Chosen
from .output import note, one_line, print_json
from .search_and_show import find_session

_HOST_AND_REST = re.compile(r"(?P<host>[^/:]+)(/(?P<profile>.+)|:(?P<path>.+))")


def report(
    chosen: Chosen,
    period: Period,
    by: list[Grouping],
    picture: Path | None,
    details: bool,
    redact: bool,
    as_json: bool,
    session: str | None = None,
) -> None:
    if picture:
        plot.check(picture)
        for database in () if chosen.is_warehouse else chosen.profiles().values():
            refuse_hermes_file(absolute(picture), database)
    with _reading(chosen) as (connection, profiles):
        sessions = None if session is None else with_subagents(connection, find_session(connection, session))
        connection.execution_options(**{QUESTION: Question(sessions, period.since, period.until)})
        groupings = [*by, plot.GROUPING] if picture else by
        figures = Figures(connection, profiles, period, groupings, details=details, sessions=sessions)
    if chosen.is_warehouse and not figures.profiles:
        note("The warehouse is empty, as far as this user may see. Run `hermes-orm sync`, or let the first one finish.")
    if redact:
        _redact(figures)
    if chosen.prices is not None and figures.listed_cost_usd is None:
        note("No cost comes from the price list: its models and providers match no usage whose cost is unknown.")
    if as_json:
        print_json(_document(figures, by, chosen.failed))
    else:
        from .report_text import print_report

        print_report(figures, by, list(chosen.failed))
    if picture and figures.profiles:
        plot.draw(figures, absolute(picture))
        note(f"Drew {one_line(picture)}.")


@contextmanager
def _reading(chosen: Chosen) -> Iterator[tuple[Connection, dict[str, Profile]]]:
    is_several = not chosen.is_warehouse and (len(chosen.profiles()) > 1 or chosen.profile == EVERY)
    with ExitStack() as stack:
        db = stack.enter_context(chosen.open_readable_profiles() if is_several else chosen.read())
        # The report shows what there is, also where a warehouse has not kept everything.
        connection = stack.enter_context(db.engine.connect()).execution_options(hermes_takes_what_is_kept=True)
        found = _data_quality(db, connection)
        named = (
            _profiles_by_origin(found) if chosen.is_warehouse else {name: Profile(name, found[name]) for name in found}
        )
        yield connection, named


def _data_quality(db: HermesDB, connection: Connection) -> Mapping[str, DataQuality]:
    """Return the quality of each profile's data, by the name of the profile or origin."""
    snapshot: Any = backend_of(db.engine).snapshot
    if not backend_of(db.engine).is_one_file:
        return dict(snapshot.data_quality())
    return {db.name: data_quality_of(connection, has_lost_columns=bool(snapshot.lost))}


def _profiles_by_origin(origins: Mapping[str, DataQuality]) -> dict[str, Profile]:
    """Choose the name under which the report shows each origin of a warehouse.

    If all origins are on one host, the host is dropped: "laptop/work" becomes "work", as in a report of Hermes' files.
    """
    parts = [_HOST_AND_REST.fullmatch(origin) for origin in origins]
    names = [part and (part["profile"] or profile_name(Path(part["path"]))) for part in parts]
    is_one_host = all(names) and len(set(names)) == len(names) and len({part and part["host"] for part in parts}) == 1
    profiles = {
        origin: Profile(name if name and is_one_host else origin, origins[origin])
        for origin, name in zip(origins, names, strict=True)
    }
    return dict(sorted(profiles.items(), key=lambda item: (item[1].name != "default", item[1].name)))


def _redact(figures: Figures) -> None:
    from ..redaction import redact

    figures.tables = {names: [(redact(key), spend) for key, spend in rows] for names, rows in figures.tables.items()}
    figures.conversations = [top._replace(id=redact(top.id), title=redact(top.title)) for top in figures.conversations]
    figures.job_names = {redact(job): redact(name) for job, name in figures.job_names.items()}
    figures.tools, figures.blank_rates = redact(figures.tools), redact(figures.blank_rates)
    figures.skills = redact(figures.skills)


def _as_dict(spend: Sums) -> dict[str, Any]:
    counts = {name: getattr(spend, name) for name in (*COUNTERS, "total_tokens", "unpriced_tokens")}
    return counts | {"cost_usd": spend.cost_usd and round(spend.cost_usd, 9), "cache_hit_rate": spend.cache_hit_rate}


def _rows(figures: Figures, names: Grouping) -> Iterator[dict[str, Any]]:
    for key, spend in figures.tables[names]:
        row = dict(zip(names, key, strict=True)) | _as_dict(spend)
        yield row | {"job_name": figures.job_names.get(row["cron_job"])} if "cron_job" in names else row


def _document(figures: Figures, by: list[Grouping], failed: dict[str, str]) -> dict[str, Any]:
    return {
        "since": figures.period.since,
        "until": figures.period.until,
        "profiles": [profile.name for profile in figures.profiles],
        "failed_profiles": failed,
        "total": _as_dict(figures.total),
        "by": {",".join(names): list(_rows(figures, names)) for names in by},
        "conversations": [
            {"profile": top.profile, "id": top.id, "title": top.title, **_as_dict(top.spend)}
            for top in figures.conversations
        ],
        "tools": figures.tools,
        "notes": caveats(figures, by, list(failed)),
        "turns": asdict(figures.turns),
        "listed_cost_usd": figures.listed_cost_usd,
        "skills": figures.skills,
        "sessions_without_usage": figures.sessions_without_usage,
        "partly_priced_sessions": figures.partly_priced_sessions,
    }
