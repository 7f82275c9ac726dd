"""The tables and views of an unpacked snapshot.

Its main file has Hermes' five tables. Spend must not wait for messages, nor a count of messages for their text, so
``messages`` and ``system_prompts`` there are only listed. Views of the same names take their place: the rows are a
group of facts, and each cell of text is a call of a SQL function, which SQLite makes only if a statement needs it.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import cache

from sqlalchemy import Boolean, Column, Connection, Index, MetaData, Table
from sqlalchemy.schema import CreateTable

from ..facts import views
from ..models import Base, fact_tables

MESSAGES, PROMPTS = Base.metadata.tables["messages"], Base.metadata.tables["system_prompts"]
MESSAGE_TEXT = (
    *("content", "tool_calls", "api_content", "display_metadata"),
    *("reasoning", "reasoning_content", "reasoning_details", "codex_reasoning_items", "codex_message_items"),
)
WAREHOUSE_FACTS = ("author", "is_undone", "in_history")  # These come in the same pass over its messages.
VIEW_NAMES = (*views.VIEWS, MESSAGES.name, PROMPTS.name)

message_rows = Table(
    "hermes_orm_message_rows",
    MetaData(),
    *(Column(c.name, c.type, primary_key=c.primary_key) for c in MESSAGES.c if c.name not in MESSAGE_TEXT),
    Column("is_opening", Boolean),  # In a warehouse, a copy that begins a branch.
    *(Column(name, fact_tables.messages.c[name].type) for name in WAREHOUSE_FACTS),
    Index("hermes_orm_message_rows_by_session", "session_id"),
)


@cache
def hermes_tables() -> MetaData:
    """Hermes' tables, in which any cell may be NULL: a warehouse has not kept them all."""
    metadata = MetaData()
    for table in Base.metadata.tables.values():
        for column in table.to_metadata(metadata).c:
            column.nullable = True
    return metadata


def create(connection: Connection, tables: MetaData) -> None:
    for table in tables.tables.values():
        connection.execute(CreateTable(table))
    views.list_in_schema(connection)


@cache
def temporary_views(text: Collection[str]) -> list[str]:
    """``text`` has the columns of ``MESSAGE_TEXT`` that any origin can fill."""
    cells = {name: f"hermes_kept_message('{name}', id)" if name in text else "NULL" for name in MESSAGE_TEXT}
    columns = ", ".join(f"{cells.get(name, name)} AS {name}" for name in (column.name for column in MESSAGES.c))
    return [
        f"CREATE TEMP VIEW messages AS SELECT {columns} FROM {message_rows.name}",
        "CREATE TEMP VIEW system_prompts AS SELECT hash, hermes_kept_prompt(hash) AS prompt FROM main.system_prompts",
        *views.temporary_views(is_unpacked=True),
    ]
