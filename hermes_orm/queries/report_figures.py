"""The figures that ``hermes-orm report`` shows. They come from the query builders, so the two always agree."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, or_, select

from ..models import HermesSession, Message, ToolCall, Usage, fact_tables
from ..models.conversation import title_of
from ..rules.spend.counters import MAIN_LOOP
from .calendar import UNITS
from .fact_lookups import origin_of, session_fact
from .period import Period
from .portable import ascending
from .strays import DataQuality
from .tools import CALLED_AT, call_counts, skill_stats, tool_stats
from .usage_totals import usage_by

TOP = 10
# The dimensions of one table, such as ("day", "model").
Grouping = tuple[str, ...]
# One row's values for those dimensions.
Labels = tuple[Any, ...]
Sums = Any  # A row of ``usage_by``.


class Profile(NamedTuple):
    name: str
    data_quality: DataQuality


class TopConversation(NamedTuple):
    profile: str
    id: str
    title: str | None
    spend: Sums


@dataclass
class Timing:
    """How many turns or calls there were, and the median and 95th percentile of the durations that are known."""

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


def with_subagents(connection: Connection, session_id: str) -> tuple[str, ...]:
    """Return the ids of all sessions in this session's conversation, and of its subagents at any depth."""
    c = fact_tables.sessions.c
    own = connection.execute(select(c.conversation_id, c.task_root_id).where(c.id == session_id)).one_or_none()
    if own is None:
        return (session_id,)
    found: set[str] = set()
    of_task = select(c.id, c.parent_id, c.conversation_id).where(c.task_root_id == own.task_root_id)
    for row in connection.execute(of_task.order_by(c.depth)):
        if row.conversation_id == own.conversation_id or row.parent_id in found:
            found.add(row.id)
    return tuple(sorted(found))


class Figures:
    """Runs all the statements of a report, and holds their results.

    ``profiles`` maps each origin to its profile. With a single profile, the key only serves as the origin's label.
    ``details`` adds each tool's failures and median time, which means reading every tool's result. If ``sessions`` is
    given, only those sessions count.

    No figure may depend on a message outside the period or those sessions, because the connection may have facts only
    for the families that they touch.
    """

    def __init__(
        self,
        connection: Connection,
        profiles: Mapping[str, Profile],
        period: Period,
        groupings: Iterable[Grouping],
        *,
        details: bool,
        sessions: Collection[str] | None = None,
    ) -> None:
        self.period, self.profiles = period, list(profiles.values())
        self._connection, self._by_origin, self._sessions = connection, profiles, sessions
        self._origin = [origin_of(Usage.session_id)] if len(profiles) > 1 else []  # One origin needs no grouping.
        self.total: Sums = connection.execute(self._usage_by().add_columns(func.count().label("rows"))).one()
        self.tables = {grouping: self._table(grouping) for grouping in groupings}
        self.job_names = self._job_names() if any("cron_job" in names for names in self.tables) else {}
        self.shared_threads = self._shared_threads() if any("owner_id" in names for names in self.tables) else 0
        self.rows_of_unknown_kinds = self._rows_of_unknown_kinds()
        self.conversations = self._top_conversations()
        self.listed_cost_usd, self.blank_rates = self._prices()
        self.partly_priced_sessions = self._partly_priced_sessions()
        self.sessions_without_usage = self._sessions_without_usage()
        self.tools = self._tools(details)
        self.skills = [row._asdict() for row in connection.execute(skill_stats(period, sessions))]
        # This table lacks the turns' failures, so no tool's result has to be read.
        turns = fact_tables.unjudged_turns.c
        self.turns = Timing.of(connection.scalars(select(turns.duration).where(*self._chosen_turns())).all())

    def _chosen(self, session_id: Any) -> list[ColumnElement[bool]]:
        return [] if self._sessions is None else [session_id.in_(self._sessions)]

    def _chosen_turns(self) -> list[ColumnElement[bool]]:
        turns = fact_tables.unjudged_turns.c
        return [*self.period.conditions_on(turns.started_at), *self._chosen(turns.session_id)]

    def _usage_by(self, *dimensions: Any) -> Select[*tuple[Any, ...]]:
        return usage_by(dimensions, self.period).where(*self._chosen(Usage.session_id))

    def _origin_of(self, row: Any) -> str:
        return str(row.origin) if self._origin else next(iter(self._by_origin))

    def _table(self, grouping: Grouping) -> list[tuple[Labels, Sums]]:
        """Return one grouping's rows: in order of time if it has a unit of time, or else the most costly first."""
        ran_for = session_fact("profile", Usage.session_id)
        if len(self.profiles) == 1:  # Usage that names no session is in the only profile that was read.
            ran_for = func.coalesce(ran_for, bindparam("profile", self.profiles[0].name, literal_execute=True))
        own: dict[str, Sequence[Any]] = {"profile": [ran_for.label("profile")], "origin": self._origin}
        if dimensions := [dimension for name in grouping for dimension in own.get(name, [name])]:
            rows = self._connection.execute(self._usage_by(*dimensions)).all()
        else:  # The table by origin, where there is only one.
            rows = [self.total] if self.total.rows else []

        def label(row: Any, name: str) -> Any:
            return self._origin_of(row) if name == "origin" else getattr(row, name)

        rows = sorted(rows, key=lambda row: (round(row.cost_usd or 0, 9), row.total_tokens), reverse=True)
        times = [name for name in grouping if name in UNITS]
        rows.sort(key=lambda row: [(getattr(row, name) is None, getattr(row, name)) for name in times])
        return [(tuple(label(row, name) for name in grouping), row) for row in rows]

    def _job_names(self) -> dict[str, str]:
        """Return each cron job's name by its id. A job that was renamed has the name of its latest run."""
        job, name, started = (session_fact(fact, HermesSession.id) for fact in ("cron_job", "job_name", "started_at"))
        runs = select(job, name).where(name.is_not(None)).order_by(*ascending(started, HermesSession.id))
        return dict(self._connection.execute(runs).all())

    def _shared_threads(self) -> int:
        """How many conversations with usage in the period are shared by several people."""
        key = HermesSession.conversation_id.label("conversation")
        shared = self._usage_by(key, *self._origin).where(session_fact("is_shared", HermesSession.id))
        return len(self._connection.execute(shared).all())

    def _rows_of_unknown_kinds(self) -> int:
        facts = fact_tables.messages.c
        unknown = select(func.count()).select_from(fact_tables.messages).where(facts.unknown_kind.is_not(None))
        if chosen := [*self.period.conditions_on(Message.sent), *self._chosen(Message.session_id)]:
            unknown = unknown.where(select(Message.id).where(Message.id == facts.id, *chosen).exists())
        return self._connection.execute(unknown).scalar_one()

    def _top_conversations(self) -> list[TopConversation]:
        key = func.coalesce(HermesSession.conversation_id, Usage.session_id).label("conversation")
        spent = self._usage_by(key, *self._origin)
        rank = func.coalesce(spent.selected_columns.cost_usd, 0).desc(), spent.selected_columns.total_tokens.desc()
        costliest = spent.order_by(None).order_by(*rank, *ascending(key, *self._origin)).limit(TOP)
        titled = select(title_of(bindparam("id")))
        found = []
        for row in self._connection.execute(costliest).all():
            title = self._connection.scalar(titled, {"id": row.conversation})
            # If two profiles share an id, the combined snapshot has added "@ORIGIN" to it. Show the id without that.
            own_id = row.conversation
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

    def _partly_priced_sessions(self) -> int:
        """Count the sessions whose cost, as Hermes stored it, leaves out calls for which Hermes had no price."""
        partly = Usage.__table__.c.has_unpriced_call, Usage.cost_basis != "listed"
        return len(self._connection.execute(self._usage_by(Usage.session_id).where(*partly)).all())

    def _sessions_without_usage(self) -> int:
        """Count the sessions that have replies in the period, but no recorded usage for their main loop."""
        turns, sessions, usage = (t.c for t in (fact_tables.unjudged_turns, fact_tables.sessions, fact_tables.usage))
        is_answered = or_(turns.reply_message_id.is_not(None), turns.call_count > 0)
        is_spent = or_(usage.total_tokens > 0, usage.cost_usd > 0)
        is_booked = (
            select(usage.id).where(usage.session_id == sessions.id, usage.task.in_(MAIN_LOOP), is_spent).exists()
        )
        answered = select(turns.session_id).where(is_answered, *self._chosen_turns())
        # Imported sessions are left out: their replies came from another agent, so Hermes called no model for them.
        silent = sessions.id.in_(answered), ~is_booked, sessions.is_imported.is_not(True)
        return self._connection.execute(select(func.count(sessions.id)).where(*silent)).scalar_one()

    def _tools(self, details: bool) -> list[dict[str, Any]]:
        run = self._connection.execute
        if not details:
            calls = fact_tables.unjudged_calls.c
            counts = call_counts(calls.name, calls.called_at, self.period).where(*self._chosen(calls.session_id))
            return [row._asdict() for row in run(counts)]
        durations, chosen = defaultdict(list), self._chosen(ToolCall.session_id)
        for name, duration in run(
            select(ToolCall.name, ToolCall.duration).where(*self.period.conditions_on(CALLED_AT), *chosen)
        ):
            durations[name].append(duration)
        return [
            {
                "name": row.name,
                "calls": row.calls,
                "failures": row.failures,
                "median_seconds": Timing.of(durations[row.name]).median_seconds,
            }
            for row in run(tool_stats(self.period).where(*chosen))
        ]
