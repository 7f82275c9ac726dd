"""Finds the columns that a statement names.

``select(Message.content)`` names one column, and ``select(Message)`` names none. If a warehouse has not kept that
column, the first statement is an error, and the second loads None for it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from sqlalchemy import Case, ColumnClause, Function, Table, TextClause

from . import fact_tables
from .base import Base
from .conversation import Conversation
from .sql import Fact, FileOrWarehouse, Hint, Incidental
from .tool_call import ToolCall
from .turn import Turn

Name = tuple[str, str]  # A table and a column.

ARGUMENTS, RESULT = (fact_tables.calls.name, "arguments"), (fact_tables.calls.name, "result")
# Early warehouses kept no summaries and no undone rows. These two flags are still right for the rows that were kept, so
# they count as incidental, and naming one is never an error.
IS_SUMMARY, IS_UNDONE = (fact_tables.messages.name, "is_summary"), (fact_tables.messages.name, "is_undone")

_DERIVED_TABLES: tuple[Any, ...] = ToolCall.__table__, Turn.__table__, Conversation.__table__
_DERIVED_SUBQUERIES = {table.element for table in _DERIVED_TABLES}
# ``named_columns_in`` does not look inside the subqueries that define the derived models. So this maps their columns
# directly to the names under which a warehouse keeps their text.
_NAMES_OF_DERIVED_COLUMNS: dict[Any, Name] = {
    column: (fact_tables.calls.name, column.name) for column in ToolCall.__table__.c
}
_NAMES_OF_DERIVED_COLUMNS[Conversation.__table__.c.title] = "sessions", "title"


class NamedColumns(NamedTuple):
    needed: set[Name]  # The statement's answer would be wrong without these.
    incidental: set[Name]  # The rest of the answer is still useful without these. See ``sql.Incidental``.
    texts: list[str]  # The pieces of SQL text in the statement, which the caller must search for names.
    tables: set[str]  # Hermes' tables that the statement reads. Its SQL text can name their columns.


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
        elif _is_summary_check(element):  # A warehouse has a flag for summaries, so this needs no content there.
            asked.incidental.add(IS_SUMMARY)
        elif isinstance(element, FileOrWarehouse):  # Follow the expression for a file, which names Hermes' own columns.
            waiting.append((element.clauses.clauses[0], found))
        elif isinstance(element, Fact):
            key, _, table, column = element.clauses
            name = table.name, column.name
            (asked.incidental if name == IS_UNDONE else found).add(name)
            waiting.append((key, found))
        else:
            found = asked.incidental if isinstance(element, Incidental) else found
            waiting += [(child, found) for child in element.get_children()]
    if ("system_prompts", "prompt") in asked.needed:  # A warehouse keeps every prompt in that table.
        asked.needed.discard(("sessions", "system_prompt"))
    return asked


def _is_summary_check(element: Any) -> bool:
    whens = element.whens if isinstance(element, Case) else ()
    return any(isinstance(value, Function) and value.name == "hermes_is_summary" for _, value in whens)


def _asks_for_nothing(element: Any) -> bool:
    return isinstance(element, Hint) or element in _DERIVED_SUBQUERIES


def _name_of(column: Any) -> Name | None:
    table = getattr(column, "table", None)
    if isinstance(table, Table) and table.metadata is Base.metadata:
        return table.name, column.name
    return _NAMES_OF_DERIVED_COLUMNS.get(column)
