"""Checks statements for *gaps*: columns that a warehouse has not kept, such as text after a sync without content.

If every session lacks the column, a statement that names it gets an error, and not a silent NULL. If only some
sessions lack it, the statement runs, and a warning says how many.
"""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, func, select, union_all

from ...errors import HermesError
from ...models import Base
from ...models import stored_tables as tables
from ...models.guards.unkept_text import NEVER_KEPT, ONLY_WITH_CONTENT, OWN_PROMPT, SHARED_PROMPT, names_in
from ...models.named_columns import ARGUMENTS, IS_SUMMARY, IS_UNDONE, RESULT, Name, NamedColumns, named_columns_in
from ...statements.sql_tokens import TOKEN, name_of

_WITHOUT_TEXT = (
    "It is kept only with content: run `hermes-orm sync --content` (content=True in Python), which sends it for the "
    "sessions that Hermes still has, except what was forgotten"
)
_FROM_EARLIER_RELEASE = (
    "An earlier release did not keep it: run `hermes-orm sync`, which sends it for the sessions Hermes has"
)
_log = logging.getLogger("hermes_orm")


_HERMES_COLUMNS = {(name, column.name) for name, table in Base.metadata.tables.items() for column in table.c}
# The columns that each revision of the warehouse added. A session that Hermes pruned before that revision lacks them.
_SINCE_REVISION = {
    2: {
        *names_in("messages", "tool_calls"),
        *names_in("hermes_orm_messages", "author"),
        *names_in("hermes_orm_calls", "duration", "turn_id"),
    },
    3: {
        IS_SUMMARY,
        IS_UNDONE,
        *names_in("hermes_orm_sessions", "project", "chat", "kanban_task"),
        *names_in("hermes_orm_activity", "compaction_count"),
        *_HERMES_COLUMNS
        - names_in("sessions", "id", "source", "model", "user_id", "parent_session_id", "title")
        - names_in("sessions", "started_at", "ended_at", "end_reason")
        - names_in("messages", "id", "session_id", "role", "timestamp", "content", "tool_calls")
        - names_in("messages", "tool_call_id", "tool_name", "finish_reason", "_compressed_summary"),
    },
}
_MAY_HAVE_GAP = ONLY_WITH_CONTENT.union(NEVER_KEPT, *_SINCE_REVISION.values())
# Maps a column as SQL text names it, in a table or in one of our views, to the models' column that may have a gap.
_MODEL_COLUMN_FOR: dict[Name, Name] = {name: name for name in _MAY_HAVE_GAP & _HERMES_COLUMNS} | {
    ("hermes_messages", "text"): ("messages", "content"),
    ("hermes_messages", "sender"): ("messages", "content"),
    ("hermes_sessions", "title"): ("sessions", "title"),
    ("hermes_tool_calls", "arguments"): ARGUMENTS,
    ("hermes_tool_calls", "result"): RESULT,
    ("hermes_messages", "author"): ("hermes_orm_messages", "author"),
    ("hermes_sessions", "compaction_count"): ("hermes_orm_activity", "compaction_count"),
    **{("hermes_tool_calls", column): ("hermes_orm_calls", column) for column in ("duration", "turn_id")},
    **{
        (view, column): ("hermes_orm_sessions", column)
        for view in ("hermes_sessions", "hermes_spend")
        for column in ("project", "chat", "kanban_task")
    },
}
# Users do not know the names of the fact tables, so errors use these. Any other fact table is shown as "sessions".
_PUBLIC_TABLE_NAMES = {"hermes_orm_calls": "hermes_tool_calls", "hermes_orm_messages": "messages"}


class SessionKind(NamedTuple):
    """The two things that decide which columns were kept for a session."""

    has_text: bool
    revision: int


SessionCounts = Mapping[SessionKind, int]


def count_sessions(connection: Connection) -> SessionCounts:
    both = union_all(*(select(table.c.has_text, table.c.revision) for table in tables.SESSIONS)).subquery()
    rows = connection.execute(select(both, func.count()).group_by(*both.c))
    return {SessionKind(bool(has_text), revision or 1): count for has_text, revision, count in rows}


class _Gap(NamedTuple):
    sessions: int  # The number of sessions that lack the column.
    remedy: str


def _gap(name: Name, counts: SessionCounts) -> _Gap | None:
    since = next((revision for revision, names in _SINCE_REVISION.items() if name in names), 1)
    lacking: Counter[str] = Counter()  # For each remedy, the number of sessions that need it.
    for kind, count in counts.items():
        if name in NEVER_KEPT:
            lacking[NEVER_KEPT[name]] += count
        elif name in ONLY_WITH_CONTENT and not kind.has_text:
            lacking[_WITHOUT_TEXT] += count
        elif kind.revision < since:
            lacking[_FROM_EARLIER_RELEASE] += count
    return _Gap(lacking.total(), ". ".join(sorted(lacking))) if lacking else None


def _public_name(name: Name) -> str:
    return f"{_PUBLIC_TABLE_NAMES.get(name[0], 'sessions' if name[0].startswith('hermes_orm_') else name[0])}.{name[1]}"


def _named_in(sql: str, tables_read: set[str], *, is_server: bool) -> set[Name]:
    """Return the columns that may have a gap and that this SQL text names.

    A column counts only if its table is named in the text too, or is read by the surrounding statement. An alias does
    not count: ``SELECT name AS title ... ORDER BY title`` does not ask for ``sessions.title``.
    """
    words, aliases, previous = set(), set(), ""
    for token in TOKEN.finditer(sql):
        word = name_of(token)
        if token["name"] and previous not in ("as", ":"):
            words.add(word)
        elif token["name"] and previous == "as" and word not in words and word != "text":  # AS TEXT is a cast.
            aliases.add(word)
        previous = previous if token["blank"] else word
    # On a server, a table called ``sessions`` or ``messages`` is the user's own.
    ours = tables_read | (words - Base.metadata.tables.keys() if is_server else words)
    return {name for (table, column), name in _MODEL_COLUMN_FOR.items() if table in ours and column in words - aliases}


def _asked(connection: Connection, statement: Any) -> NamedColumns:
    asked = (
        NamedColumns(set(), set(), [statement], set()) if isinstance(statement, str) else named_columns_in(statement)
    )
    is_server = connection.dialect.name == "postgresql"
    asked.needed.update(_named_in(" ".join(asked.texts), asked.tables, is_server=is_server))
    return asked


class Gaps:
    """Checks statements for columns that were not kept.

    ``place`` names the warehouse in errors, such as "The archive". ``counts`` counts the sessions of each kind. That
    can be slow, so ``check`` calls it only for a statement that names a column which may have a gap.
    """

    def __init__(self, place: str, counts: Callable[[Connection], SessionCounts]) -> None:
        self._place, self._counts = place, counts
        self._asked: WeakKeyDictionary[Any, NamedColumns] = WeakKeyDictionary()  # By compiled statement.
        self._warned: set[Name] = set()

    def among(self, connection: Connection, statement: Any, also_read: Iterable[Name]) -> set[str]:
        """Return the columns that some session lacks, among those that the statement names and ``also_read``."""
        asked, counts = _asked(connection, statement), self._counts(connection)
        names = {*asked.needed, *asked.incidental, *also_read} & _MAY_HAVE_GAP
        # A sync moves each session's own prompt to ``system_prompts``, so a statement that reads both misses nothing.
        names -= {OWN_PROMPT} if SHARED_PROMPT in names else set()
        return {_public_name(name) for name in names if _gap(name, counts)}

    def check(self, connection: Connection, sql: str, context: Any) -> None:
        """Raise if the statement needs a column that every session lacks. Warn once if only some lack it."""
        if context.execution_options.get("hermes_takes_what_is_kept"):
            return
        if context.compiled is None:
            asked = _asked(connection, sql)
        elif (asked := self._asked.get(context.compiled)) is None:  # type: ignore[assignment]
            asked = self._asked[context.compiled] = _asked(connection, context.compiled.statement)
        if not (names := sorted((asked.needed | asked.incidental) & _MAY_HAVE_GAP)):
            return
        counts = self._counts(connection)
        gaps, sessions = {name: gap for name in names if (gap := _gap(name, counts))}, sum(counts.values())
        for name, gap in gaps.items():
            if gap.sessions == sessions and name in asked.needed:
                raise HermesError(f"{self._place} has not kept {_public_name(name)} for any session. {gap.remedy}.")
        new = {name: gap for name, gap in gaps.items() if name not in self._warned}
        self._warned.update(new)
        for gap in dict.fromkeys(new.values()):  # Columns that the same sessions lack share one warning.
            columns = ", ".join(_public_name(name) for name in new if new[name] == gap)
            warning = "%s has not kept %s for %d of its %d sessions, so for those it is NULL or has no rows. %s."
            _log.warning(warning, self._place, columns, gap.sessions, sessions, gap.remedy)
