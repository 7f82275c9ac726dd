"""Reads a snapshot in the shape of the warehouse, and fingerprints each session."""

from __future__ import annotations

import hashlib
import marshal
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import BLOB, BigInteger, Connection, Select, Text, TypeDecorator, bindparam, cast, select
from sqlalchemy.orm import aliased

from ...dialect import store_of
from ...errors import HermesError
from ...models import HermesSession, Message, ToolCall, Usage
from ...models.sql import blob
from ...queries._messages import in_history
from ...queries._missing import columns_read
from ..values import spelt, without_nul
from .models import WarehouseBase, WarehouseMessage, WarehouseSession, WarehouseToolCall, WarehouseUsage

# Raise this when a release derives other values from the same rows: the next sync then sends everything again.
RULES = 1

Key = bytes | None  # A session id as stored.
Record = dict[str, Any]

_CONTENT = ("title", "text", "arguments", "result")
_SESSION_IDS = ("id", "parent_session_id", "conversation_id", "task_root_id")
_OWN = ("origin", "session_id", "ordinal", "fingerprint")
DETAILS: dict[type[WarehouseBase], tuple[Any, Select[*tuple[Any, ...]]]] = {
    WarehouseUsage: (Usage, select().order_by(Usage.task, Usage.model, Usage.provider, Usage.id)),
    WarehouseToolCall: (ToolCall, select().order_by(ToolCall.session_id, ToolCall.message_id, ToolCall.position)),
    WarehouseMessage: (Message, select().where(in_history()).order_by(Message.session_id, Message.id)),
}
# Every cell that a message's or a call's warehouse row can depend on. Reading them is far cheaper than deriving it.
_MESSAGE_CELLS = """
    SELECT CAST(session_id AS BLOB), id,
           CAST(printf('%s %Q %Q %Q %Q %Q %Q %Q %Q %Q ', id, role, tool_call_id, tool_name, finish_reason, active,
                       compacted, _compressed_summary, display_kind, display_metadata) AS BLOB),
           timestamp, CAST(tool_calls AS BLOB), CAST(content AS BLOB)
    FROM messages
"""
_MESSAGES_AT_ONCE = 16  # Faster than one by one, and few enough for large messages.


class _StoredText(TypeDecorator[bytes]):
    """Bytes that SQLite is to take for text, valid UTF-8 or not."""

    impl = BLOB
    cache_ok = True

    def bind_expression(self, value: Any) -> Any:
        return cast(value, Text)


def session_id(key: Key) -> str:
    """Spell an id so that any server takes it, and no two become one."""
    return (key or b"").decode("utf-8", "backslashreplace").replace("\0", "\\x00")


def _text(value: Any) -> str | None:
    return None if value is None else without_nul(value if type(value) is str else spelt(value))


def _whole(value: Any) -> int | None:
    return value if type(value) is int else None


class Reader:
    def __init__(self, connection: Connection, *, content: bool) -> None:
        self._connection, self._content = connection, content

    def _columns(self, target: type[WarehouseBase]) -> dict[str, Callable[[Any], Any] | None]:
        """The columns to fill, each with what makes a value fit it."""
        return {
            column.name: _text
            if isinstance(column.type, Text)
            else _whole
            if isinstance(column.type, BigInteger)
            else None
            for column in target.__table__.columns
            if column.name not in _OWN and (self._content or column.name not in _CONTENT)
        }

    def sessions(self) -> dict[Key, Record]:
        """Every session's record, with its fingerprint. Rows whose session is gone get a record with just its id."""
        columns = self._columns(WarehouseSession)
        selected = [
            blob(getattr(HermesSession, n)) if n in _SESSION_IDS else getattr(HermesSession, n) for n in columns
        ]
        columns.update(dict.fromkeys(_SESSION_IDS, lambda key: key and session_id(key)))
        self._refuse_lost_columns([select(*selected), *map(self._detail, DETAILS)])
        digests = self._digests()
        records = {row[0]: _record(columns, row) for row in self._connection.execute(select(*selected))}
        for key in records.keys() | digests.keys():
            record = records.setdefault(key, dict.fromkeys(columns))
            record["id"] = session_id(key)
            digest = digests[key]
            digest.update(repr((RULES, record)).encode())
            record["fingerprint"] = digest.hexdigest()
        return records

    def _refuse_lost_columns(self, statements: list[Select[*tuple[Any, ...]]]) -> None:
        store = store_of(self._connection.engine)
        read = {".".join(name) for s in statements if store.lost for name in columns_read(self._connection, s)}
        if gone := [name for name in store.lost if name in read]:
            raise HermesError(
                f"{store.source} has lost {', '.join(gone)}, so a sync would replace right figures with wrong ones. "
                "Run `hermes-orm drift` on it."
            )

    def _digests(self) -> defaultdict[Key, Any]:
        digests: defaultdict[Key, Any] = defaultdict(lambda: hashlib.sha1(usedforsecurity=False))
        store = store_of(self._connection.engine)
        copies = store.facts.repeats()[0]
        for rows in self._connection.exec_driver_sql(_MESSAGE_CELLS).partitions(_MESSAGES_AT_ONCE):
            for cells in map(tuple, rows):
                # Marshal's version 2 is the last in which equal values always give equal bytes.
                digests[cells[0]].update(marshal.dumps((cells, cells[1] in copies), 2))
        # A call can be answered in the next segment, so the rows of its own session do not tell all.
        child = aliased(HermesSession)
        continued = select(child.parent_session_id).where(child.lineage_kind == "compression")
        for target, condition in ((WarehouseUsage, ()), (WarehouseToolCall, (ToolCall.session_id.in_(continued),))):
            for row in self._connection.execute(self._detail(target).where(*condition)):
                digests[row[0]].update(repr(tuple(row)).encode())
        return digests

    def _detail(self, target: type[WarehouseBase]) -> Select[*tuple[Any, ...]]:
        model, statement = DETAILS[target]
        return statement.add_columns(blob(model.session_id), *(getattr(model, name) for name in self._columns(target)))

    def details(self, target: type[WarehouseBase], keys: Sequence[Key]) -> Iterator[Record]:
        """The records of one of the three detail tables, for some sessions."""
        owner, columns = DETAILS[target][0].session_id, self._columns(target)
        wanted = [owner.in_(bindparam(None, list(keys), kind, expanding=True)) for kind in (_StoredText(), BLOB())]
        if None in keys:
            wanted.append(owner.is_(None))
        counts: defaultdict[Key, int] = defaultdict(int)
        for condition in wanted:  # Joined by OR, they would make SQLite scan the table for each batch of sessions.
            for key, *cells in self._connection.execute(self._detail(target).where(condition)):
                yield _record(columns, cells) | {"session_id": session_id(key), "ordinal": counts[key]}
                counts[key] += 1


def _record(columns: dict[str, Callable[[Any], Any] | None], cells: Sequence[Any]) -> Record:
    return {name: fit(cell) if fit else cell for (name, fit), cell in zip(columns.items(), cells, strict=True)}
