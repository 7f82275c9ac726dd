"""Reads a file's "shape": the parts of its schema that the drift check compares.

Those are the version, the tables, their columns with type affinities, and their primary keys.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from sqlalchemy import Connection

from ..rules.admissions import ADMISSIONS, TABLES_WITHOUT_MODELS

# Tables that are never drift: Hermes' own bookkeeping, leftovers of its upgrades, and those of SQLite and Alembic.
_IGNORED = re.compile(
    r"""
    schema_version | state_meta | compression_locks | gateway_routing | telegram_dm_topic_mode
    | telegram_dm_topic_bindings | delivery_obligations | session_turn_leases | gateway_hygiene_state
    | gateway_heartbeats | conversation_generations | runtime_epoch | session_admissions | worker_executions
    | worker_receipts | resumable_subagents
    | hosted_room.* | session_model_usage_v21
    | sqlite_.* | alembic_version | _alembic_tmp_.*
    """,
    re.VERBOSE,
)
_SEARCH_NAME = re.compile(r"messages_fts(_.*)?|fts_v22_trash_.*", re.IGNORECASE)
# SQLite stores a full-text index NAME in "shadow tables", such as NAME_data and NAME_idx.
_SHADOW_TABLE_SUFFIXES = ("data", "idx", "content", "docsize", "config", "segments", "segdir", "stat")
_SEARCH_TABLE = re.compile(r"\busing\s+fts\d", re.IGNORECASE)
_AFFINITY_PATTERNS = (("INTEGER", "INT"), ("TEXT", "CHAR|CLOB|TEXT"), ("BLOB", "BLOB|^$"), ("REAL", "REAL|FLOA|DOUB"))
AFFINITIES = (*(name for name, _ in _AFFINITY_PATTERNS), "NUMERIC")


@dataclass(frozen=True)
class TableShape:
    columns: dict[str, str]  # The type affinity of each column, by its name.
    primary_key: tuple[str, ...]


@dataclass(frozen=True)
class Shape:
    version: int | None
    tables: dict[str, TableShape]
    # The tables that have no model and that our rules read, with only the columns that they read.
    further: dict[str, TableShape] = field(default_factory=dict)
    # The names of the indexes. They are not compared, but a user's SQL can name one with INDEXED BY.
    indexes: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def further_in_use(self) -> dict[str, TableShape]:
        """``further``, or nothing if the file is from before Hermes' unified runtime.

        Such a file has ``state_meta`` too, but with no rows that our rules read.
        """
        return self.further if ADMISSIONS in self.further else {}


def is_ignored(table: str) -> bool:
    """Whether a table is left out of ``Shape.tables``, so that no change to it counts as drift."""
    return bool(_IGNORED.fullmatch(table.lower()))


def affinity(declared_type: str) -> str:
    """SQLite's rule for how a declared type makes a column store and compare its values."""
    return next((name for name, pattern in _AFFINITY_PATTERNS if re.search(pattern, declared_type.upper())), "NUMERIC")


def search_index_tables(connection: Connection) -> set[str]:
    """The names of the tables and views that make up a search index."""
    listed = connection.exec_driver_sql("SELECT name, rootpage, sql FROM sqlite_master WHERE type != 'index'").all()
    search = [name for name, root_page, sql in listed if not root_page and _SEARCH_TABLE.search(sql)]
    shadows = (f"{name}_{shadow}" for name in search for shadow in _SHADOW_TABLE_SUFFIXES)
    return {*search, *shadows, *(name for name, _, _ in listed if _SEARCH_NAME.fullmatch(name))}


def read_shape(connection: Connection) -> Shape:
    listed = connection.exec_driver_sql("SELECT name, rootpage FROM sqlite_master WHERE type = 'table'").all()
    skipped = search_index_tables(connection)
    tables = {
        # A virtual table has no root page. Its columns are left out, because reading them needs its extension.
        name.lower(): _read_table(connection, name) if root_page else TableShape({}, ())
        for name, root_page in listed
        if name not in skipped and not is_ignored(name)
    }
    indexes = connection.exec_driver_sql("SELECT lower(name) FROM sqlite_master WHERE type = 'index'").scalars().all()
    further = {
        name.lower(): _read_further_table(connection, name.lower())
        for name, root_page in listed
        if root_page and name.lower() in TABLES_WITHOUT_MODELS
    }
    return Shape(_read_version(connection), tables, further, frozenset(indexes))


def _read_further_table(connection: Connection, table: str) -> TableShape:
    columns = _read_table(connection, table).columns
    return TableShape({name: columns[name] for name in TABLES_WITHOUT_MODELS[table] if name in columns}, ())


def _read_table(connection: Connection, name: str) -> TableShape:
    rows = connection.exec_driver_sql("SELECT name, type, pk FROM pragma_table_info(?)", (name,)).all()
    key = sorted((place, column.lower()) for column, _, place in rows if place)
    return TableShape({column.lower(): affinity(kind) for column, kind, _ in rows}, tuple(name for _, name in key))


def _read_version(connection: Connection) -> int | None:
    """Return the file's schema version, or None unless the file records exactly one positive whole number."""
    if "version" not in _read_table(connection, "schema_version").columns:
        return None
    found = connection.exec_driver_sql("SELECT DISTINCT CAST(version AS TEXT) FROM schema_version LIMIT 2").all()
    number = re.fullmatch(r"\s*([1-9][0-9]{0,17})(\.0)?\s*", found[0][0] or "") if len(found) == 1 else None
    return int(number[1]) if number else None
