"""Gives helpful errors when a user's test fills a database through the models, on a plain SQLite engine.

Stored columns can be written and read there. Derived attributes and models cannot, because only our engine works them
out. To leave the program's other engines alone, we listen for an engine's errors only once the models' tables are
created on it, or their rows inserted.
"""

from __future__ import annotations

import re
from typing import Any

from sqlalchemy import Column, Connection, MetaData, Text, event, inspect
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import Mapper

from ...errors import BadInput
from ..base import Base

_USE_THE_BUILDER = "To make a database for a test, use hermes_orm.testing.Builder."
_MISSING_TABLE_OR_FUNCTION = re.compile(r"no such (table|function): hermes_")


@event.listens_for(Base, "init", propagate=True)
def _refuse_derived_values(instance: Base, _arguments: object, values: dict[str, Any]) -> None:
    attributes = inspect(type(instance)).all_orm_descriptors
    for name in values:
        if isinstance(attribute := attributes.get(name), hybrid_property) and attribute.fset is None:
            raise BadInput(
                f"{type(instance).__name__}.{name} is worked out from the stored columns, and cannot be set. "
                f"{_USE_THE_BUILDER}"
            )


@event.listens_for(Base, "before_insert", propagate=True)
def _before_insert(mapper: Mapper[Any], connection: Connection, instance: Base) -> None:
    if mapper.base_mapper.local_table not in Base.metadata.tables.values():
        raise BadInput(
            f"{mapper.class_.__name__} is worked out from Hermes' sessions and messages, and has no table to add to. "
            f"{_USE_THE_BUILDER}"
        )
    if lacking := [
        name for name, column in mapper.c.items() if _is_required(column) and getattr(instance, name) is None
    ]:
        raise BadInput(f"A new {mapper.class_.__name__} needs {' and '.join(lacking)}. {_USE_THE_BUILDER}")
    _watch(connection)


def _is_required(column: object) -> bool:
    """Whether an insert needs a value for the column. SQLite generates an integer key, but leaves a text key NULL."""
    if not isinstance(column, Column) or column.server_default is not None:
        return False
    return isinstance(column.type, Text) if column.primary_key else not column.nullable


@event.listens_for(Base.metadata, "after_create")
def _after_create(_metadata: MetaData, connection: object, **_options: Any) -> None:
    if isinstance(connection, Connection):  # A mock engine, which only prints the SQL, has no real connection.
        _watch(connection)


def _watch(connection: Connection) -> None:
    dialect = connection.dialect
    if not getattr(dialect, "has_hermes_functions", False) and not event.contains(dialect, "handle_error", _explain):
        event.listen(dialect, "handle_error", _explain)


def _explain(context: ExceptionContext) -> None:
    if _MISSING_TABLE_OR_FUNCTION.match(str(context.original_exception)):
        raise BadInput(
            "This statement reads derived attributes, models or views, which a plain SQLite engine does not have. "
            f"Write the rows to a file, and read it with hermes_orm.open(path). {_USE_THE_BUILDER}"
        )
