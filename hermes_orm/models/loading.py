"""How an instance gets its facts: in a few statements, however many instances there are."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import Column, ColumnElement, Result, Select, Table, cast, select
from sqlalchemy.orm import MappedSQLExpression, Session, object_session
from sqlalchemy.orm.attributes import set_committed_value
from sqlalchemy.orm.exc import DetachedInstanceError

from ..errors import HermesError
from ..rules.cells import as_text
from . import fact_tables
from .stores import is_warehouse

# A key of ``Session.info``. A Session that has it caches facts there, so that they outlast its transactions.
FACTS_READ = "hermes_orm_facts"
QUESTION = "hermes_orm_question"  # The execution option that holds a ``Question``.
_IS_WAREHOUSE = "hermes_orm_is_warehouse"  # The key under which a query's context caches ``is_from_warehouse``.
_IDS_AT_ONCE = 5000
_EVERY_SESSION = object()
_SESSIONS_ONE_BY_ONE = 3  # After this many sessions, we assume that the caller wants all, and read them at once.
_cache_by_transaction: WeakKeyDictionary[Any, dict[Table, Any]] = WeakKeyDictionary()


class Question(NamedTuple):
    """An execution option that promises that a statement reads only some sessions, or else only one period.

    The snapshot then works out facts only for the families of sessions that the statement touches. Only our own
    statements carry it, because a user's statement may read anything.
    """

    sessions: tuple[str, ...] | None = None
    since: datetime | None = None
    until: datetime | None = None


class DeferredFact(MappedSQLExpression[Any]):
    """A derived attribute that ``undefer`` can load with its row.

    Unlike an ordinary deferred column, it is left out of ``select(Model).subquery()``.
    """

    inherit_cache = True
    _renders_in_subqueries = False

    def __init__(self, expression: ColumnElement[Any]) -> None:
        super().__init__(expression, deferred=True)


def fetch(instance: object, statement: Select[*tuple[Any, ...]]) -> Result[*tuple[Any, ...]]:
    return _session_of(instance).execute(statement, bind_arguments={"mapper": type(instance)})


def _session_of(instance: object) -> Session:
    session = object_session(instance)
    if session is None:
        raise DetachedInstanceError(
            f"{instance!r} is not in a Session, and this attribute needs other rows. "
            "Read it before the Session closes, or load it with undefer()."
        )
    return session


def fact_of(instance: Any, column: Column[Any]) -> Any:
    """The value in one column of a fact table for an instance; None if the table has no row for it."""
    table, read = column.table, _fact_cache(instance)
    if _is_on_a_server(instance):
        return getattr(_row_from_server(instance, table, read.setdefault(table, {})), column.name, None)
    if table not in read and (row := _row_from_own_session(instance, table, read.setdefault((table, "some"), {}))):
        return getattr(row, column.name)
    if (rows := read.get(table)) is None:
        rows = read[table] = {as_text(row.id): row for row in fetch(instance, select(table)).all()}
    if table is fact_tables.sessions and instance.id is not None and as_text(instance.id) not in rows:
        raise HermesError(f"Hermes has deleted {instance!r} since it was loaded. Read the sessions again.")
    return getattr(rows.get(as_text(instance.id)), column.name, None)


def _row_from_own_session(instance: Any, table: Table, by_session: dict[object, Any]) -> Any:
    """Return an instance's row of facts, reading only the facts of the Hermes session that it belongs to.

    Return None if there is no such row, or if too many sessions have been read one by one. The caller then reads the
    whole table.
    """
    model = type(instance)
    if table is fact_tables.messages:  # An ordinary message has no facts, and here gets a row of NULLs.
        key = vars(instance).get("session_id")
        own = select(model.id.label("own_id"), table).outerjoin(table, table.c.id == model.id)
        own = own.where(model.session_id == key)
    else:
        key = instance.id
        own = select(table.c.id.label("own_id"), table).where(table.c.id == key)
    if key is not None and key not in by_session and len(by_session) < _SESSIONS_ONE_BY_ONE:
        rows = fetch(instance, own.execution_options(**{QUESTION: Question((key,))}))
        by_session[key] = {row.own_id: row for row in rows}
    return by_session.get(key, {}).get(instance.id)


def _row_from_server(instance: Any, table: Table, rows: Any) -> Any:
    """Return an instance's row of facts from PostgreSQL.

    A server can hold too many facts to read a whole table. So one statement reads the rows for this instance and for
    the others of its class that the Session has loaded.
    """
    if instance.id not in rows:
        identities = _session_of(instance).identity_map.keys()
        loaded = (key[0] for model, key, _token in identities if isinstance(instance, model))
        ids = [instance.id, *islice((key for key in loaded if key not in rows), _IDS_AT_ONCE)]
        # A fact that a warehouse does not keep compiles to NULL, which PostgreSQL takes for text unless it is cast.
        facts = select(*(cast(column, column.type) for column in table.c)).where(table.c.id.in_(ids))
        rows |= dict.fromkeys(ids) | {row.id: row for row in fetch(instance, facts)}
    return rows[instance.id]


def sparse_attribute(message: Any, name: str, is_set: Callable[[Any], ColumnElement[bool]]) -> Any:
    """Read an attribute that few messages of a warehouse have, such as ``sender``; None if this message lacks it.

    This is called while a message loads, before the later messages of the result are known. To avoid one statement for
    each message, it reads the attribute for the message's whole session. In a SQLite file, after a few sessions, it
    reads the attribute for all sessions at once.
    """
    by_session = _fact_cache(message).setdefault(name, {})
    key = _EVERY_SESSION if _EVERY_SESSION in by_session else message.session_id
    if key not in by_session:
        model = type(message)
        found = select(model.id, getattr(model, name)).where(is_set(getattr(model, name)))
        if len(by_session) < _SESSIONS_ONE_BY_ONE or _is_on_a_server(message):
            found = found.where(model.session_id == key)
        else:
            key = _EVERY_SESSION
        by_session[key] = dict(fetch(message, found.execution_options(hermes_takes_what_is_kept=True)).all())
    return by_session[key].get(message.id)


def _is_on_a_server(instance: object) -> bool:
    return _session_of(instance).get_bind(type(instance)).dialect.name == "postgresql"


def is_from_warehouse(context: Any) -> bool:
    """Whether a query is loading objects from a warehouse. ``Session.merge`` can pass None as the context."""
    if context is None:
        return False
    if _IS_WAREHOUSE not in context.attributes:
        context.attributes[_IS_WAREHOUSE] = is_warehouse(context.session.get_bind(**context.bind_arguments).dialect)
    return bool(context.attributes[_IS_WAREHOUSE])


def _fact_cache(instance: object) -> dict[Any, Any]:
    """Return the cache of the facts that the instance's Session has read.

    The cache lasts for one transaction, unless the Session has its own under ``FACTS_READ``.
    """
    session = _session_of(instance)
    if FACTS_READ in session.info:
        found: dict[Table, Any] = session.info[FACTS_READ]
        return found
    session.connection(bind_arguments={"mapper": type(instance)})  # Begins a transaction, if there is none.
    return _cache_by_transaction.setdefault(session.get_transaction(), {})


def loaded_once(instance: Any, attribute: str, read: Any) -> Any:
    """Return the value of a ``DeferredFact``. If it is not loaded, call ``read`` and keep the result."""
    if attribute not in vars(instance):
        set_committed_value(instance, attribute, read())
    return vars(instance)[attribute]
