"""Lists the columns that a warehouse keeps only with ``content``, or never, and refuses to read them if it lacks them.

Otherwise a search of text that was not kept would look like a search that found nothing. Our own engines check this
before a statement runs (``warehouse.reading.gaps``). On a user's own engine, this module adds the check to the SQL, so
that the server makes it.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from ...errors import HermesError
from ..base import Base
from ..named_columns import ARGUMENTS, RESULT, Name, named_columns_in
from ..sql import WarehouseColumn
from ..stores import STORED_AS, ModelColumn, model_table_of, reads_warehouse, schema_prefix, spell_column


def names_in(table: str, *columns: str) -> set[Name]:
    return {(table, column) for column in columns}


CONTENT, OWN_PROMPT, SHARED_PROMPT = (
    ("messages", "content"),
    ("sessions", "system_prompt"),
    ("system_prompts", "prompt"),
)
# The columns that no sync keeps, each with the remedy that its error names.
NEVER_KEPT: dict[Name, str] = {
    OWN_PROMPT: "Each prompt is kept once, with content, as Hermes keeps them from schema 25: use HermesSession.prompt",
    **dict.fromkeys(
        names_in("messages", "api_content", "codex_message_items", "display_identity", "display_order")
        | names_in("messages", "absorbed_message_uids", "tool_call_uids", "tool_call_uid"),
        'No sync keeps it: open Hermes\' own file, or every profile with profile="*"',
    ),
}
# A test checks this list against what a sync leaves out. The last item adds the text columns that Hermes gained after
# the warehouse's tables were defined.
ONLY_WITH_CONTENT: set[Name] = {
    *(ARGUMENTS, RESULT, CONTENT),
    *names_in("sessions", "title", "display_name", "origin_json", "system_prompt_hash"),
    *names_in("sessions", "last_activity_description", "handoff_error", "compression_failure_error"),
    *names_in("messages", "tool_calls", "display_metadata"),
    *names_in("messages", "reasoning", "reasoning_content", "reasoning_details", "codex_reasoning_items"),
    *names_in("async_delegations", "task_json", "result_json", "event_json"),
    *names_in("system_prompts", "hash", "prompt"),
    *(
        (name, column.name)
        for name, table in Base.metadata.tables.items()
        for column in table.c
        if isinstance(column.type, Text) and column.name not in STORED_AS[name].table.c
    ),
}

_needed: WeakKeyDictionary[SQLCompiler, set[Name]] = WeakKeyDictionary()


def _guarded(compiler: SQLCompiler, options: dict[str, Any], spelt: str, *names: Name) -> str:
    """Wrap a column's SQL in the check, if the statement names it. A whole model loads, with None for its text."""
    if getattr(compiler.dialect, "needs_no_guard", False) or not reads_warehouse(compiler, options):
        return spelt
    if compiler not in _needed:
        _needed[compiler] = named_columns_in(compiler.statement).needed
    asked = _needed[compiler].intersection(names)
    for name in asked & NEVER_KEPT.keys():
        raise HermesError(f"The warehouse has not kept {'.'.join(name)} for any session. {NEVER_KEPT[name]}.")
    if not asked & ONLY_WITH_CONTENT:
        return spelt
    sessions = f"SELECT FROM {STORED_AS['sessions'].spell(compiler)}"
    has_text = f"EXISTS ({sessions} WHERE has_text) OR NOT EXISTS ({sessions})"
    # ``hermes_require_text`` raises the error. The column stands in the ELSE, because PostgreSQL then gives the CASE
    # the column's name.
    return f"CASE WHEN (SELECT NOT {schema_prefix(compiler)}hermes_require_text({has_text})) THEN NULL ELSE {spelt} END"


@compiles(ModelColumn, "postgresql")
def _spell_column(column: ModelColumn, compiler: SQLCompiler, **options: Any) -> str:
    spelt, table = spell_column(column, compiler, **options), model_table_of(column)
    if table is None:
        return spelt
    # Without text the table of prompts is empty, so the server would never reach the guard on its column.
    # ``HermesSession.prompt`` then falls back on the session's own column, which therefore has that guard too.
    name = table.name, column.name
    return _guarded(compiler, options, spelt, name, SHARED_PROMPT if name == OWN_PROMPT else name)


@compiles(WarehouseColumn, "postgresql")
def _spell_kept(kept: WarehouseColumn, compiler: SQLCompiler, **options: Any) -> str:
    return _guarded(compiler, options, kept.spell(compiler, **options), ARGUMENTS, RESULT, CONTENT)
