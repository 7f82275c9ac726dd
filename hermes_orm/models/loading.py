"""How an instance gets its facts: in a few statements, however many instances there are."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Column, ColumnElement, Result, Select, Table, select
from sqlalchemy.orm import MappedSQLExpression, Session, object_session
from sqlalchemy.orm.attributes import set_committed_value
from sqlalchemy.orm.exc import DetachedInstanceError

from ..errors import HermesError
from ..rules.cells import as_text
from . import fact_tables

FACTS_READ = "hermes_orm_facts"  # In the ``info`` of a Session whose facts outlast its transactions.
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
    if table not in read:  # One instance is often all that is wanted.
        read[table] = None
        if row := fetch(instance, _rows_of(table).where(table.c.id == instance.id)).first():
            return getattr(row, column.name)
    if (rows := read[table]) is None:
        rows = read[table] = {as_text(row.id): row for row in fetch(instance, _rows_of(table)).all()}
    if table is fact_tables.sessions and instance.id is not None and as_text(instance.id) not in rows:
        raise HermesError(f"Hermes has deleted {instance!r} since it was loaded. Read the sessions again.")
    return getattr(rows.get(as_text(instance.id)), column.name, None)


def _rows_of(table: Table) -> Select[*tuple[Any, ...]]:
    return select(*(column for column in table.c if column.name != "reply_times"))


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
