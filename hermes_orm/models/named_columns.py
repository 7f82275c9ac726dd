"""Finds the columns that a statement of SQLAlchemy's asks for by name, and not as part of a whole model."""

from __future__ import annotations

from typing import Any, NamedTuple

from sqlalchemy import Case, ColumnClause, Function, Table, TextClause

from . import fact_tables
from .base import Base
from .conversation import Conversation
from .sql import ByStore, Fact, Hint, Incidental
from .tool_call import ToolCall
from .turn import Turn

Name = tuple[str, str]  # A table and a column.

ARGUMENTS, RESULT = (fact_tables.calls.name, "arguments"), (fact_tables.calls.name, "result")
# Early warehouses kept no summaries and no undone rows. These flags are still right for the rows that they did keep,
# so naming one is never an error.
IS_SUMMARY, IS_UNDONE = (fact_tables.messages.name, "is_summary"), (fact_tables.messages.name, "is_undone")

_DERIVED: tuple[Any, ...] = ToolCall.__table__, Turn.__table__, Conversation.__table__
_DEFINITIONS = {table.element for table in _DERIVED}
# The walk does not enter the definitions of the derived models, so their columns that hold text are named here.
_OF_DERIVED: dict[Any, Name] = {column: (fact_tables.calls.name, column.name) for column in ToolCall.__table__.c}
_OF_DERIVED[Conversation.__table__.c.title] = "sessions", "title"


class NamedColumns(NamedTuple):
    needed: set[Name]
    incidental: set[Name]  # A builder has added these, and its other columns are of use without them.
    texts: list[str]  # Any SQL text in it.
    tables: set[str]  # Those of Hermes' tables that it reads, whose columns that text can name.


def named_columns_in(statement: Any) -> NamedColumns:
    asked = NamedColumns(set(), set(), [], set())
    waiting, seen = [(statement, asked.needed)], {}
    while waiting:
        element, found = waiting.pop()
        if (id(element), id(found)) in seen or _asks_for_nothing(element):
            continue
        seen[id(element), id(found)] = element
        if isinstance(element, Table):  # A whole table asks for none of its columns by name.
            asked.tables.update([element.name] if element.metadata is Base.metadata else ())
        elif isinstance(element, TextClause):
            asked.texts.append(element.text)
        elif isinstance(element, ColumnClause) and element.table is None:
            asked.texts.append(element.name)
        elif isinstance(element, ColumnClause):
            found.update(filter(None, map(_name_of, element.proxy_set)))
        elif _tells_summaries(element):  # It reads the content, but a kept summary has a flag.
            asked.incidental.add(IS_SUMMARY)
        elif isinstance(element, ByStore):  # Its first part names what Hermes' file has.
            waiting.append((element.clauses.clauses[0], found))
        elif isinstance(element, Fact):
            key, _, table, column = element.clauses
            name = table.name, column.name
            (asked.incidental if name == IS_UNDONE else found).add(name)
            waiting.append((key, found))
        else:
            found = asked.incidental if isinstance(element, Incidental) else found
            waiting += [(child, found) for child in element.get_children()]
    if ("system_prompts", "prompt") in asked.needed:  # A warehouse has moved every prompt there.
        asked.needed.discard(("sessions", "system_prompt"))
    return asked


def _tells_summaries(element: Any) -> bool:
    whens = element.whens if isinstance(element, Case) else ()
    return any(isinstance(value, Function) and value.name == "hermes_is_summary" for _, value in whens)


def _asks_for_nothing(element: Any) -> bool:
    return isinstance(element, Hint) or element in _DEFINITIONS


def _name_of(column: Any) -> Name | None:
    table = getattr(column, "table", None)
    if isinstance(table, Table) and table.metadata is Base.metadata:
        return table.name, column.name
    return _OF_DERIVED.get(column)
