"""Fills the facts about sessions: their lineage, and their usage with its totals."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, Text, case, cast, func, null, select

from ..models import Base, fact_tables
from ..models.session import start_of
from ..models.sql import blob, constant
from ..models.times import valid_time
from ..rules.admissions import SCHEDULER, CronJob
from ..rules.cells import decode, json_object
from ..rules.content import BOOKKEEPING_ROLES, plain_text
from ..rules.editor_forks import COMPARED_BYTES, EDITOR, RowPreview, find_forks
from ..rules.lineage import Key, Lineage, Link, markers_of, own_lineage, trace_lineages
from ..rules.purposes import (
    IMPORT_HINT,
    KANBAN,
    KANBAN_HINT,
    is_imported,
    job_name_of,
    kanban_task_of,
    profile_in_key,
    project_of,
)
from ..rules.rows import comparable
from ..rules.spend.shares import Timeline
from ..rules.surfaces import has_chat, has_person, known_sources, source_of
from ..rules.threads import Chat, is_shared
from ..rules.unix_times import valid_seconds
from .filling import Filling
from .further_tables import cron_jobs, kanban_requests
from .pricing import Pricing
from .task_costs import write_task_costs
from .timelines import timelines_of
from .usage_rows import UsageBySession, read_usage, totals, usage_cells, usage_id

_sessions = Base.metadata.tables["sessions"]
_OPENING = f"""
    SELECT role, content FROM messages
    WHERE session_id IN (CAST(? AS TEXT), ?) AND role NOT IN {BOOKKEEPING_ROLES} ORDER BY +rowid LIMIT 2
"""
_KANBAN_PROMPTS = f"""
    SELECT CAST(s.id AS BLOB), opening.content FROM sessions AS s CROSS JOIN messages AS opening
    WHERE opening.rowid = (SELECT min(rowid) FROM messages WHERE session_id = s.id AND role NOT IN {BOOKKEEPING_ROLES})
      AND opening.role = 'user' AND instr(opening.content, '{KANBAN_HINT}')
"""
_ROW_PREVIEWS = f"""
    SELECT role,
           CASE role WHEN 'tool' THEN tool_call_id
           ELSE coalesce(substr(CAST(content AS BLOB), 1, {COMPARED_BYTES}), x'') END,
           timestamp, message_uid
    FROM messages WHERE session_id = CAST(? AS TEXT) AND role NOT IN {BOOKKEEPING_ROLES} ORDER BY rowid
"""
_NAMED_BY_MESSAGES = "SELECT DISTINCT session_id FROM messages WHERE session_id IS NOT NULL"


class _StoredSession(NamedTuple):
    """What a row of ``sessions`` says, apart from its spend. A session whose row is gone has only a key."""

    key: Key
    owner: bytes | None = None
    parent: Key | None = None
    source: str | None = None
    created_source: str | None = None
    session_key: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    end_reason: str | None = None
    marked_config: str | None = None  # Its ``model_config``, if that can hold a marker of lineage.
    heartbeat_at: float | None = None
    repository_root: str | None = None
    working_directory: str | None = None
    chat: str | None = None
    title: str | None = None
    chat_type: str | None = None
    thread_id: str | None = None
    has_import_hint: int | None = None
    profile_name: str | None = None
    job: CronJob | None = None  # Not from ``sessions``: ``fill`` adds it from the gateway's own tables.

    @property
    def surface(self) -> str | None:
        return source_of(self.source, self.created_source)

    def own_lineage(self, kanban_task: str | None) -> Lineage:
        """The lineage that this row gives by itself, before anything is inherited from its ancestors."""
        owner = decode(self.owner) if self.owner else None
        routing = Chat(self.surface, self.session_key, self.chat_type, self.chat, self.thread_id, owner)
        return own_lineage(
            self.key,
            owner=self.owner if has_person(routing) else None,
            cron_job=self.job.id.encode() if self.job else None,
            project=project_of(self.repository_root, self.working_directory),
            chat=self.chat if has_chat(routing, decode(self.key)) else None,
            kanban_task=kanban_task,
            is_shared=is_shared(routing),
        )

    def job_name(self, job: bytes) -> str | None:
        return (self.job and self.job.name) or job_name_of(self.title, decode(job))

    def link(self) -> Link:
        return Link(
            parent=self.parent,
            source=self.surface,
            session_key=self.session_key,
            started_at=self.started_at,
            ended_at=self.ended_at,
            end_reason=self.end_reason,
            markers=markers_of(json_object(self.marked_config)) if self.marked_config else {},
        )


def fill(filling: Filling) -> None:
    sessions = {session.key: session for session in map(_StoredSession._make, filling.read(_stored_sessions()))}
    of_scheduler = [key for key, session in sessions.items() if session.owner == SCHEDULER.encode()]
    jobs = cron_jobs(filling.connection, of_scheduler)
    sessions |= {key: sessions[key]._replace(job=job) for key, job in jobs.items() if key in sessions}
    usage = read_usage(filling.connection)
    lineages = _lineages(filling, sessions)
    # Messages and usage can name a session whose row is gone. Such a session gets facts too.
    named = {key for (key,) in filling.read(f"SELECT CAST(session_id AS BLOB) FROM ({_NAMED_BY_MESSAGES})")}
    for key in sorted(key for key in named | usage.keys() if key is not None and key not in sessions):
        sessions[key], lineages[key] = _StoredSession(key), own_lineage(key)._replace(cron_job=None)
    if filling.pricing:
        usage = _priced(filling, filling.pricing, usage, sessions, lineages)
    filling.write(fact_tables.usage, _usage_rows(sessions, usage))
    filling.write(fact_tables.sessions, _session_rows(sessions, lineages, usage, filling.origin))
    write_task_costs(filling)


def _priced(
    filling: Filling,
    pricing: Pricing,
    usage: UsageBySession,
    sessions: Mapping[Key, _StoredSession],
    lineages: Mapping[Key, Lineage],
) -> UsageBySession:
    timelines: dict[Key | None, Timeline] = {
        key: Timeline(started=session.started_at) for key, session in sessions.items()
    }
    if timed := {key for key, spends in usage.items() if key is not None and pricing.needs_replies(spends)}:
        # The costs need timelines, and timelines need the lineage in this table. So write it once without costs.
        filling.write(fact_tables.sessions, _session_rows(sessions, lineages, {}, filling.origin))
        timelines |= timelines_of(filling, timed)
        filling.read(f"DELETE FROM {fact_tables.sessions.name}")
    return {key: pricing.apply(spends, timelines.get(key, Timeline())) for key, spends in usage.items()}


def _stored_sessions() -> Select[*tuple[Any, ...]]:
    c = _sessions.c
    cells: dict[str, ColumnElement[Any]] = {
        "key": blob(c.id),
        "owner": blob(c.user_id),
        "parent": blob(c.parent_session_id),
        "source": c.source,
        "created_source": c.created_source,
        "session_key": cast(c.session_key, Text),
        "started_at": start_of(c),
        "ended_at": valid_time(c.ended_at),
        "end_reason": c.end_reason,
        # The markers of lineage have "_from" in their names, so other configurations need not be parsed.
        "marked_config": case((func.instr(c.model_config, constant("_from")), c.model_config)),
        "heartbeat_at": valid_time(c.last_activity_at),
        "repository_root": cast(c.git_repo_root, Text),
        "working_directory": cast(c.cwd, Text),
        "chat": cast(c.chat_id, Text),
        "title": cast(c.title, Text),
        "chat_type": c.chat_type,
        "thread_id": cast(c.thread_id, Text),
        "has_import_hint": func.instr(c.origin_json, constant(IMPORT_HINT)),
        "profile_name": cast(c.profile_name, Text),
        "job": null(),
    }
    return select(*(cells[name].label(name) for name in _StoredSession._fields)).where(c.id.is_not(None))


def _lineages(filling: Filling, sessions: Mapping[Key, _StoredSession]) -> dict[Key, Lineage]:
    def same_opening(child: Key, parent: Key) -> bool:
        first, second = (
            [(role, comparable(plain_text(content))) for role, content in filling.read(_OPENING, key, key)]
            for key in (child, parent)
        )
        return len(first) == 2 and first == second

    tasks = _kanban_tasks(filling, sessions)
    own = {key: session.own_lineage(tasks.get(key)) for key, session in sessions.items()}
    links = {key: session.link() for key, session in sessions.items()}
    for key, parent in _forks(filling, sessions).items():
        if links[key].parent is None:
            links[key] = links[key].forked_from(parent)
    return trace_lineages(own, links, same_opening)


def _kanban_tasks(filling: Filling, sessions: Mapping[Key, _StoredSession]) -> dict[Key, str | None]:
    """Return each worker's kanban task. The gateway's record of the task wins over what the prompt says."""
    prompts = ((key, plain_text(content)) for key, content in filling.read(_KANBAN_PROMPTS) if key in sessions)
    tasks = {key: kanban_task_of(prompt, sessions[key].surface) for key, prompt in prompts}
    workers = {key for key, session in sessions.items() if KANBAN in (session.source, session.created_source)}
    return tasks | {key: task for key, task in kanban_requests(filling.connection).items() if key in workers}


def _forks(filling: Filling, sessions: Mapping[Key, _StoredSession]) -> dict[Key, Key]:
    """Return the parent of each session that an editor forked. Only the copied rows reveal such a link."""

    def previews(key: Key) -> list[RowPreview]:
        return [
            RowPreview(role, mark, valid_seconds(time), uid)
            for role, mark, time, uid in filling.read(_ROW_PREVIEWS, key)
        ]

    editors = [session for session in sessions.values() if EDITOR in (session.source, session.created_source)]
    editors.sort(key=lambda session: session.started_at or 0)
    return find_forks((session.key, previews(session.key)) for session in editors)


def _usage_rows(sessions: Mapping[Key, _StoredSession], usage: UsageBySession) -> Iterator[Sequence[Any]]:
    taken: set[int] = set()
    for key, spends in usage.items():
        started = None if key is None else sessions[key].started_at
        for spend in spends:
            cells = usage_cells(spend, started) | {"has_unpriced_call": spend.has_unpriced_call}
            yield fact_tables.UsageRow(id=usage_id(key, spend, taken), session_id=key, **cells)


def _profiles(sessions: Mapping[Key, _StoredSession], lineages: Mapping[Key, Lineage]) -> dict[Key, str | None]:
    """The profile that each session ran for, if the file says.

    A profile in a ``session_key``, even an ancestor's, counts before ``profile_name``. A gateway that serves several
    profiles can fill that column with its own.
    """
    by_key: dict[Key | None, str | None] = {}
    by_name: dict[Key | None, str | None] = {}
    for key, lineage in lineages.items():  # Parents come first.
        by_key[key] = profile_in_key(sessions[key].session_key) or by_key.get(lineage.parent)
        by_name[key] = sessions[key].profile_name or by_name.get(lineage.parent)
    return {key: by_key[key] or by_name[key] for key in lineages}


def _session_rows(
    sessions: Mapping[Key, _StoredSession], lineages: Mapping[Key, Lineage], usage: UsageBySession, origin: str
) -> Iterator[Sequence[Any]]:
    sources = known_sources({key: session.surface for key, session in sessions.items()}, lineages)
    profiles = _profiles(sessions, lineages)
    for key, lineage in lineages.items():
        session = sessions[key]
        yield fact_tables.SessionRow(
            id=key,
            source=sources[key],
            **lineage.cells(),
            **totals(usage.get(key, ())),
            started_at=session.started_at,
            task_cost_usd=None,  # ``write_task_costs`` sets it.
            heartbeat_at=session.heartbeat_at,
            job_name=session.job_name(lineage.cron_job) if lineage.cron_job else None,
            is_imported=is_imported(session.surface, session.has_import_hint),
            origin=origin,
            profile=profiles[key] or origin,
        )
