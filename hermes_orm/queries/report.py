"""The figures of a report. Each comes from a builder."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, bindparam, func, select

from ..models import HermesSession, ToolCall, Usage, fact_tables
from .calendar import UNITS
from .conversation_list import title_of
from .messages import unknown_kinds
from .period import Period
from .portable import ascending
from .session_facts import origin_of, session_fact
from .strays import Soundness
from .tools import CALLED_AT, call_counts, tool_stats
from .usage import usage_by

TOP = 10
Grouping = tuple[str, ...]
Labels = tuple[Any, ...]
Sums = Any  # A row of ``usage_by``.

_OF_PROFILE = ("profile", "origin")


class Profile(NamedTuple):
    name: str
    soundness: Soundness


class TopConversation(NamedTuple):
    profile: str
    id: str
    title: str | None
    spend: Sums


@dataclass
class Timing:
    """How many turns or calls there were, and how long those took whose times can tell."""

    count: int
    median_seconds: float | None
    p95_seconds: float | None

    @classmethod
    def of(cls, durations: Sequence[float | None]) -> Timing:
        known = sorted(duration for duration in durations if duration is not None)
        if not known:
            return cls(len(durations), None, None)
        return cls(
            len(durations), round(statistics.median(known), 6), round(known[math.ceil(0.95 * len(known)) - 1], 6)
        )


class Figures:
    """``profiles`` are by origin; a snapshot's only one is under any name. ``details`` adds what needs every result."""

    is_rounded = False  # Whether a bound of the period falls within one of a warehouse's quarters of an hour.

    def __init__(
        self,
        connection: Connection,
        profiles: Mapping[str, Profile],
        period: Period,
        groupings: Iterable[Grouping],
        *,
        details: bool,
    ) -> None:
        self.period, self.profiles = period, list(profiles.values())
        self._connection, self._by_origin = connection, profiles
        self._origin = [origin_of(Usage.session_id)] if len(profiles) > 1 else []  # Grouping by it takes a sort.
        self.total: Sums = connection.execute(self._usage_by().add_columns(func.count().label("rows"))).one()
        self.tables = {grouping: self._table(grouping) for grouping in groupings}
        self.job_names = self._job_names() if any("cron_job" in names for names in self.tables) else {}
        self.shared_threads = self._shared_threads() if any("owner_id" in names for names in self.tables) else 0
        self.unknown_kinds = unknown_kinds(connection)
        self.conversations = self._top_conversations()
        self.listed_cost_usd, self.blank_rates = self._prices()
        self.tools = self._tools(details)
        turns = fact_tables.unjudged_turns.c  # Without their failures, which take every result to know.
        self.turns = Timing.of(connection.scalars(select(turns.duration).where(*period.holds(turns.started_at))).all())

    def _usage_by(self, *dimensions: Any) -> Select[*tuple[Any, ...]]:
        return usage_by(dimensions, self.period)

    def _origin_of(self, row: Any) -> str:
        return str(row.origin) if self._origin else next(iter(self._by_origin))

    def _table(self, grouping: Grouping) -> list[tuple[Labels, Sums]]:
        """The rows of one grouping: in order of time if it has one, and otherwise the dearest first."""
        own = [name for name in grouping if name not in _OF_PROFILE]
        if dimensions := [*own, *(self._origin if len(own) < len(grouping) else ())]:
            rows = self._connection.execute(self._usage_by(*dimensions)).all()
        else:  # The table by profile, where there is only one.
            rows = [self.total] if self.total.rows else []

        def label(row: Any, name: str) -> Any:
            if name not in _OF_PROFILE:
                return getattr(row, name)
            return self._origin_of(row) if name == "origin" else self._by_origin[self._origin_of(row)].name

        rows = sorted(rows, key=lambda row: (round(row.cost_usd or 0, 9), row.total_tokens), reverse=True)
        times = [name for name in grouping if name in UNITS]
        rows.sort(key=lambda row: [(getattr(row, name) is None, getattr(row, name)) for name in times])
        return [(tuple(label(row, name) for name in grouping), row) for row in rows]

    def _job_names(self) -> dict[str, str]:
        """By the id of each job. One that was renamed goes by the name of its latest run."""
        job, name, started = (session_fact(fact, HermesSession.id) for fact in ("cron_job", "job_name", "started_at"))
        runs = select(job, name).where(name.is_not(None)).order_by(*ascending(started, HermesSession.id))
        return dict(self._connection.execute(runs).all())

    def _shared_threads(self) -> int:
        """How many conversations with usage in the period are shared by several people."""
        key = HermesSession.conversation_id.label("conversation")
        shared = self._usage_by(key, *self._origin).where(session_fact("is_shared", HermesSession.id))
        return len(self._connection.execute(shared).all())

    def _top_conversations(self) -> list[TopConversation]:
        key = func.coalesce(HermesSession.conversation_id, Usage.session_id).label("conversation")
        spent = self._usage_by(key, *self._origin)
        rank = func.coalesce(spent.selected_columns.cost_usd, 0).desc(), spent.selected_columns.total_tokens.desc()
        dearest = spent.order_by(None).order_by(*rank, *ascending(key, *self._origin)).limit(TOP)
        titled = select(title_of(bindparam("id")))
        found = []
        for row in self._connection.execute(dearest).all():
            title = self._connection.scalar(titled, {"id": row.conversation})
            own_id = row.conversation  # Where profiles share an id, a snapshot of them all has added the origin.
            own_id = own_id.removesuffix(f"@{row.origin}") if self._origin and isinstance(own_id, str) else own_id
            found.append(TopConversation(self._by_origin[self._origin_of(row)].name, own_id, title, row))
        return found

    def _prices(self) -> tuple[float | None, list[str]]:
        """The cost that came from a price list, and the models for which the list lacks a rate."""
        lacks_rate = Usage.__table__.c.lacks_rate
        spent = self._usage_by("model", Usage.cost_basis, lacks_rate).where((Usage.cost_basis == "listed") | lacks_rate)
        rows = self._connection.execute(spent).all()
        costs = [row.cost_usd for row in rows if row.cost_basis == "listed"]
        return round(sum(costs), 9) if costs else None, sorted({row.model for row in rows if row.lacks_rate})

    def _tools(self, details: bool) -> list[dict[str, Any]]:
        run = self._connection.execute
        if not details:
            calls = fact_tables.unjudged_calls.c
            return [row._asdict() for row in run(call_counts(calls.name, calls.called_at, self.period))]
        durations = defaultdict(list)
        for name, duration in run(select(ToolCall.name, ToolCall.duration).where(*self.period.holds(CALLED_AT))):
            durations[name].append(duration)
        return [
            {
                "name": row.name,
                "calls": row.calls,
                "failures": row.failures,
                "median_seconds": Timing.of(durations[row.name]).median_seconds,
            }
            for row in run(tool_stats(self.period))
        ]
