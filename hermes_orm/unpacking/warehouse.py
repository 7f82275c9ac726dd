"""The archive, or another warehouse, as one snapshot."""

from __future__ import annotations

import json
import logging
import sqlite3
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Select, Table, case, func, or_, select

from ..engine.snapshot import Options, Snapshot
from ..errors import BadInput, HermesError
from ..facts import shares
from ..facts.filling import Filling, as_sql
from ..facts.groups import Group
from ..models import fact_tables
from ..models.times import ToSeconds
from ..queries.period import ROUNDED
from ..queries.strays import Soundness
from ..rules.marks import AUTHORS, unknown_kind
from ..warehouse import tables
from ..warehouse.clones import FULLNESS, stored_twins
from ..warehouse.forgotten import Requests
from ..warehouse.opening import Warehouse, instant, opened
from ..warehouse.origins import require_origin, soundness
from ..warehouse.target import Target, sqlite_file, url_of
from . import kept_text, layout, repricing, selects
from .gaps import Gaps
from .identities import Held, Identities
from .renumbering import OriginRows
from .selects import Part
from .snapshot import DELEGATIONS, MESSAGE_ROWS, UnpackedSnapshot
from .totals import join_families
from .visits import Overtaken, Stored, Visits

_origins, _sessions = tables.origins.c, tables.sessions.c
_REPLIES = f"""
    SELECT session_id, timestamp FROM {layout.message_rows.name}
    WHERE role = 'assistant' AND timestamp IS NOT NULL AND NOT is_opening AND NOT _compressed_summary
    ORDER BY session_id, timestamp
"""
_log = logging.getLogger("hermes_orm")


class SomeOrigins:
    """The origins of a warehouse, by default all. Between two visits, no connection to it stays open."""

    is_unpacked = True

    def __init__(self, target: Target, origins: Iterable[str] | None) -> None:
        self._target = target
        self._warehouse: Warehouse | None = None
        self.origins = None if origins is None else sorted({origins} if isinstance(origins, str) else set(origins))
        if self.origins == []:
            raise BadInput("origins is empty, so nothing would be read. Name some, or leave it out for all.")
        address = url_of(target)
        self.name = "archive" if target is None else "warehouse"
        self.path = sqlite_file(address) or Path(address.host or "", address.database or "")
        # The address stays out of the URL, which tools print.
        named: dict[str, Any] = {"archive": "true"} if target is None else {"warehouse": "hidden"}
        self.url = URL.create("hermes", query=named | ({"origins": self.origins} if self.origins else {}))

    def snapshot(self, options: Options) -> Snapshot:
        return _WarehouseSnapshot(self, options)

    @contextmanager
    def visit(self) -> Iterator[Connection]:
        self._warehouse = warehouse = self._warehouse or opened(self._target)
        try:
            with instant(warehouse) as connection:
                yield connection
        finally:
            if not isinstance(self._target, Engine) or sqlite_file(self._target.url):
                warehouse.engine.dispose()

    def look_afresh(self) -> None:
        """Have the next visit check the warehouse as the first did. It may have been replaced, or upgraded."""
        self._warehouse = None

    def chosen(self, connection: Connection) -> Sequence[Any]:
        """The rows of ``hermes_origins``."""
        for origin in self.origins or ():
            require_origin(connection, origin)
        found = select(tables.origins).where(*([_origins.origin.in_(self.origins)] if self.origins else ()))
        return sorted(connection.execute(found), key=lambda row: row.origin)


def clones_among(origins: Sequence[Any]) -> Select[*tuple[Any, ...]]:
    """The rows of ``hermes_clones`` when only ``origins`` are shown.

    A clone stays one if the origin that counts is shown. Where that is hidden, the fullest clone takes its place.
    """
    clone, twin = tables.clones.c, stored_twins().subquery("twins").c
    fullest_first = *(twin[name].desc().nulls_last() for name in FULLNESS), clone.origin
    rivals = clone.session_id, clone.counted_origin
    fullest = func.first_value(clone.origin).over(partition_by=rivals, order_by=fullest_first)
    counted = case((clone.counted_origin.in_(origins), clone.counted_origin), else_=fullest).label("counted_origin")
    of_shown = clone.origin.in_(origins), twin.origin == clone.origin, twin.id == clone.session_id
    decided = select(clone.origin, clone.session_id, counted).where(*of_shown).subquery("decided")
    return select(decided).where(decided.c.origin != decided.c.counted_origin)


def _stamp(origins: Sequence[Any]) -> str:
    return json.dumps({row.origin: row.change for row in origins})


class _WarehouseSnapshot(UnpackedSnapshot):
    is_slow_to_stamp = has_only_words = True
    _has_warned_of_rounding = False

    def __init__(self, subject: SomeOrigins, options: Options) -> None:
        self._subject = subject
        super().__init__(subject.path, options)

    def _stamp_now(self) -> str | None:
        with self._subject.visit() as connection:
            return _stamp(self._subject.chosen(connection))

    def _groups(self) -> Mapping[str, Group]:
        unjudged = fact_tables.unjudged_calls, fact_tables.unjudged_turns
        return {
            "sessions": Group(self._fill_spend, takes_over=(fact_tables.activity, fact_tables.shares)),
            "exact_shares": Group(self._fill_exact_shares, ("sessions",)),
            "results": Group(self._fill_calls_and_turns, takes_over=unjudged),
            "messages": Group(_fill_unusual_messages, (MESSAGE_ROWS,)),
            MESSAGE_ROWS: Group(self._fill_message_rows, takes_over=(layout.message_rows,)),
            "turn_spend": Group(_fill_turn_spend, ("sessions", "results", MESSAGE_ROWS)),
        }

    def _unpack(self, options: Options) -> None:
        self._subject.look_afresh()
        at_once = *selects.of_hermes(), *selects.of_sessions(), *selects.of_spend()
        deferred = *selects.of_calls_and_turns(), *selects.of_message_rows()
        self._visits = Visits(self._subject.visit, self.file, at_once, deferred)
        with self._visits.first() as (connection, take):
            self._origins = origins = self._subject.chosen(connection)
            held, counted = self._sessions(connection)
            take(counted)
            delegations, prompt_keys = list(self._delegations(connection)), self._prompt_keys(connection)
        self.stamp, self.lost, self.identities = _stamp(origins), [], Identities(held)
        absent = (name.partition(".") for row in origins for name in json.loads(row.absent_columns or "[]"))
        self.absent = {(table, column) for table, _, column in absent}
        self._gaps = Gaps(f"The {self._subject.name}", counted)
        self._text = kept_text.KeptText(counted, self.identities, self.file, self._subject.visit)
        self.folder.before_removal(self._text.close)
        self.message_text = kept_text.COLUMNS if any(session.has_text for session in counted) else ()
        version = max((row.version for row in origins if row.version), default=None)
        self._write_main_file(version, partial(self._staged, selects.of_hermes()), delegations, prompt_keys)

    def _sessions(self, connection: Connection) -> tuple[list[Held], list[Stored]]:
        """All of them, and those that count: by origin, the latest last."""
        origins = [row.origin for row in self._origins]
        clones = clones_among(origins) if self._subject.origins else select(tables.clones)
        counted_in = {(origin, key): counted for origin, key, counted in connection.execute(clones)}
        listing = select(
            _sessions.id,
            func.coalesce(_sessions.conversation_id, _sessions.id),
            _sessions.last_message_id,
            _sessions.fingerprint,
            func.coalesce(_sessions.message_count, 0),
            _sessions.has_text,
            func.coalesce(_sessions.revision, 1),
            ToSeconds(_sessions.started) < max(Requests(connection).text_before, 0.0),
        ).order_by(_sessions.last_active.nulls_first())
        held, counted = [], []
        for origin in origins:
            rows = connection.execute(listing.where(_sessions.origin == origin))
            for key, conversation, last_id, fingerprint, messages, has_text, revision, is_cut in rows:
                held.append(Held(origin, key, conversation, last_id, clone_of := counted_in.get((origin, key))))
                if not clone_of:
                    text, cut = bool(has_text), bool(is_cut)
                    counted.append(Stored(origin, key, conversation, fingerprint, messages, text, revision, cut))
        return held, counted

    def _delegations(self, connection: Connection) -> Iterator[tuple[str, dict[str, Any]]]:
        c = tables.delegations.c
        cells: list[Any] = [c[column.name] for column in DELEGATIONS.c if column.name in c]
        cells += [cell.label(name) for name, cell in selects.newer_columns(DELEGATIONS, tables.delegations).items()]
        found = select(*cells, func.nullif(c.session_id, "").label("parent_session_id"))
        for origin in self._origins:
            for row in connection.execute(found.where(c.origin == origin.origin)).mappings().all():
                yield origin.origin, dict(row)

    def _prompt_keys(self, connection: Connection) -> Sequence[str]:
        c = tables.prompts.c
        return connection.scalars(select(c.hash).where(c.origin.in_([row.origin for row in self._origins]))).all()

    def _staged(self, parts: Sequence[Part], connection: sqlite3.Connection) -> list[tuple[Table, OriginRows]]:
        return [
            (part.target, OriginRows(part.names, table)) for part, table in self._visits.tables_of(connection, parts)
        ]

    def _fill(self, filling: Filling, parts: Sequence[Part]) -> None:
        with self._noticing_changes():
            self._write(filling, self._staged(parts, filling.connection))

    def _fill_spend(self, filling: Filling) -> None:
        *others, usage, its_shares = self._staged((*selects.of_sessions(), *selects.of_spend()), filling.connection)
        pricing, spend = filling.pricing, [usage, its_shares]
        priced = pricing and repricing.repriced(filling, pricing, *(str(found.rows) for _, found in spend))
        self._write(filling, chain(others, priced or spend))
        if pricing:
            repricing.add_up(filling)
        if pricing or self.identities.has_clones:
            join_families(filling)

    def _fill_exact_shares(self, filling: Filling) -> None:
        filling.read(f"INSERT INTO {fact_tables.exact_shares.name} SELECT * FROM {fact_tables.shares.name}")

    def _fill_calls_and_turns(self, filling: Filling) -> None:
        self._fill(filling, selects.of_calls_and_turns())
        # A warehouse knows its failures already, so it needs no tables without them.
        for unjudged, judged in (
            (fact_tables.unjudged_calls, fact_tables.calls),
            (fact_tables.unjudged_turns, fact_tables.turns),
        ):
            filling.read(f"DROP TABLE {unjudged.name}")
            filling.read(f"CREATE VIEW {unjudged.name} AS SELECT * FROM {judged.name}")

    def _fill_message_rows(self, filling: Filling) -> None:
        self._fill(filling, selects.of_message_rows())

    @contextmanager
    def _noticing_changes(self) -> Iterator[None]:
        try:
            yield
        except Overtaken:
            self.stamp, self._confirmed = None, 0.0  # So that max_age need not run out first.
            raise
        except sqlite3.IntegrityError:
            raise HermesError(
                "The warehouse holds two messages with one id in a conversation, which an earlier release could store "
                "after a restore. Run `hermes-orm sync`, or read it through hermes_orm.warehouse.open()."
            ) from None

    def _release(self) -> None:
        self._text.close()

    def _message_cell(self, column: str, message_id: int) -> Any:
        with self._noticing_changes():
            return self._text.message_cell(column, message_id)

    def _call_cell(self, column: str, message_id: int, position: int) -> Any:
        with self._noticing_changes():
            return self._text.call_cell(column, message_id, position)

    def _prompt(self, key: str) -> Any:
        with self._noticing_changes():
            return self._text.prompt(key, [row.origin for row in self._origins])

    def soundness(self) -> dict[str, Soundness]:
        return soundness(self._origins)

    def not_kept(self, connection: Connection, statement: Any) -> set[str]:
        return self._gaps.of(connection, statement)

    def check(self, connection: Connection, sql: str, context: Any) -> None:
        super().check(connection, sql, context)
        if context.execution_options.get("hermes_takes_what_is_kept"):
            return
        self._gaps.check(connection, sql, context)
        if not self._has_warned_of_rounding and "exact_shares" in self.facts.groups_named(sql):
            self._has_warned_of_rounding = True
            _log.warning(ROUNDED)


def _fill_unusual_messages(filling: Filling) -> None:
    """An ordinary row is in the history, and its role gives its author."""
    c, facts = layout.message_rows.c, fact_tables.messages.c
    by_role = case(*((c.role == role, author) for role, author in AUTHORS.items()))
    cells = {
        facts.id: c.id,
        facts.author: func.coalesce(c.author, by_role, "hermes"),
        facts.is_copy: c.is_opening,
        facts.is_undone: c.is_undone,
        facts.in_history: c.in_history,
        facts.in_own_history: c.in_history | c.is_opening,
        facts.unknown_kind: func.hermes_unknown_kind(c.role, c.display_kind),
    }
    is_unusual = or_(~c.in_history, c.author != by_role, by_role.is_(None), c.display_kind.is_not(None))
    filling.connection.create_function("hermes_unknown_kind", 2, unknown_kind)
    filling.read(
        as_sql(fact_tables.messages.insert().from_select(list(cells), select(*cells.values()).where(is_unusual)))
    )


def _fill_turn_spend(filling: Filling) -> None:
    """The usual rule, which needs the time of each reply. A temporary table stands in for the one that lacks those."""
    activity = fact_tables.activity.name
    filling.read(f"CREATE TEMP TABLE {activity} (id TEXT PRIMARY KEY, reply_times)")
    by_session = groupby(filling.read(_REPLIES), lambda reply: reply[0])
    times = ((key, array("d", (time for _, time in replies)).tobytes()) for key, replies in by_session)
    filling.connection.executemany(f"INSERT INTO temp.{activity} VALUES (?, ?)", times)
    shares.fill_turn_spend(filling)
