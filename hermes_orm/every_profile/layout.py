"""The tables and views of the snapshot of every profile.

Its main file has Hermes' five tables, so that tools can list them. But text is most of a file, and copying it again
would double the time and space of every report. So ``messages`` and ``system_prompts`` are hidden behind temporary
views of the same names. These read each cell of text through a SQL function that asks the profile's own snapshot, and
the other columns from copied rows. Attaching the profiles' snapshots would be simpler, but SQLite attaches only ten
files, and the facts take most of them.
"""

from __future__ import annotations

from functools import cache

from sqlalchemy import Column, Connection, Index, MetaData, Table
from sqlalchemy.schema import CreateTable

from ..facts import views
from ..models import Base

SESSIONS, MODEL_USAGE, MESSAGES, PROMPTS, DELEGATIONS = (
    Base.metadata.tables[name]
    for name in ("sessions", "session_model_usage", "messages", "system_prompts", "async_delegations")
)
MESSAGE_TEXT = (
    *("content", "tool_calls", "api_content", "display_metadata"),
    *("reasoning", "reasoning_content", "reasoning_details", "codex_reasoning_items", "codex_message_items"),
)
VIEW_NAMES = (*views.VIEWS, MESSAGES.name, PROMPTS.name)

# The copied rows of ``messages``. A text column holds 1 if the profile has text there, and otherwise NULL. Most cells
# are NULL, and for those the view need not call the SQL function.
message_rows = Table(
    "hermes_orm_message_rows",
    MetaData(),
    *(Column(c.name, c.type, primary_key=c.primary_key) for c in MESSAGES.c),
    Index("hermes_orm_message_rows_by_session", "session_id"),
)


@cache
def hermes_tables() -> MetaData:
    """Hermes' tables, in which any cell may be NULL: an old profile lacks some columns."""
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
def temporary_views() -> list[str]:
    cells = {name: f"CASE WHEN {name} THEN hermes_kept_message('{name}', id) END" for name in MESSAGE_TEXT}
    columns = ", ".join(f"{cells.get(name, name)} AS {name}" for name in (column.name for column in MESSAGES.c))
    return [
        f"CREATE TEMP VIEW messages AS SELECT {columns} FROM {message_rows.name}",
        "CREATE TEMP VIEW system_prompts AS SELECT hash, hermes_kept_prompt(hash) AS prompt FROM main.system_prompts",
        *views.temporary_views(is_every_profile=True),
    ]
