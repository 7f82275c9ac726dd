"""How an instance gets its facts: in a few statements, however many instances there are."""

from __future__ import annotations

from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Column, ColumnElement, Dialect, Result, Select, Table, select
from sqlalchemy.orm import MappedSQLExpression, Session, object_session
from sqlalchemy.orm.attributes import set_committed_value
from sqlalchemy.orm.exc import DetachedInstanceError

from ..errors import HermesError
from ..rules.cells import as_text
from . import fact_tables
from .stores import is_warehouse

FACTS_READ = "hermes_orm_facts"  # In the ``info`` of a Session whose facts outlast its transactions.
_IS_WAREHOUSE = "hermes_orm_is_warehouse"
_SESSIONS_AT_ONCE = 5000
_by_transaction: WeakKeyDictionary[Any, dict[Table, Any]] = WeakKeyDictionary()


class DeferredFact(MappedSQLExpression[Any]):
    """A derived attribute that ``undefer`` can load with its row. A subquery of the model does not gain it."""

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
    table, read = column.table, _read_so_far(instance)
    if _dialect_of(_session_of(instance), type(instance)).name == "postgresql":
        return getattr(_from_a_server(instance, table, read.setdefault(table, {})), column.name, None)
    if table not in read:  # One instance is often all that is wanted.
        read[table] = None
        if row := fetch(instance, select(table).where(table.c.id == instance.id)).first():
            return getattr(row, column.name)
    if (rows := read[table]) is None:
        rows = read[table] = {as_text(row.id): row for row in fetch(instance, select(table)).all()}
    if table is fact_tables.sessions and instance.id is not None and as_text(instance.id) not in rows:
        raise HermesError(f"Hermes has deleted {instance!r} since it was loaded. Read the sessions again.")
    return getattr(rows.get(as_text(instance.id)), column.name, None)


def _from_a_server(instance: Any, table: Table, rows: Any) -> Any:
    """A fleet's facts are too many to read whole. Read those of one session's messages, or of the loaded sessions."""
    model = type(instance)
    if table is fact_tables.messages:
        if ("session", instance.session_id) not in rows:
            own = select(model.id).where(model.session_id == instance.session_id)
            rows |= {row.id: row for row in fetch(instance, select(table).where(table.c.id.in_(own)))}
            rows["session", instance.session_id] = None
    elif instance.id not in rows:
        loaded = (key[1][0] for key in _session_of(instance).identity_map.keys() if issubclass(model, key[0]))  # noqa: SIM118
        ids = [instance.id, *islice((key for key in loaded if key not in rows), _SESSIONS_AT_ONCE)]
        rows |= dict.fromkeys(ids) | {row.id: row for row in fetch(instance, select(table).where(table.c.id.in_(ids)))}
    return rows.get(instance.id)


def _dialect_of(session: Session, model: Any) -> Dialect:
    return session.get_bind(model).dialect


def is_from_warehouse(context: Any) -> bool:
    """Whether the objects that a query is loading are a warehouse's. A merge without a query has no context."""
    if context is None:
        return False
    if _IS_WAREHOUSE not in context.attributes:
        context.attributes[_IS_WAREHOUSE] = is_warehouse(context.session.get_bind(**context.bind_arguments).dialect)
    return bool(context.attributes[_IS_WAREHOUSE])


def _read_so_far(instance: object) -> dict[Table, dict[str | None, Any] | None]:
    """What this transaction has read of each fact table: None after one row, and then all of it."""
    session = _session_of(instance)
    if FACTS_READ in session.info:
        found: dict[Table, Any] = session.info[FACTS_READ]
        return found
    session.connection(bind_arguments={"mapper": type(instance)})  # Begins a transaction, if there is none.
    return _by_transaction.setdefault(session.get_transaction(), {})


def kept(instance: Any, attribute: str, read: Any) -> Any:
    """The value of a ``DeferredFact``, which is called for if it is not loaded, and then stays on the instance."""
    if attribute not in vars(instance):
        set_committed_value(instance, attribute, read())
    return vars(instance)[attribute]
