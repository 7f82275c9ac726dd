"""Finds the columns that a statement reads, by having SQLite prepare it on empty tables in memory.

The statement is not run and no fact table is filled, so the size of the real file does not matter.
"""

from __future__ import annotations

import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, TextClause
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import CompileError

from ..facts.column_sources import ROWS
from ..facts.filling import as_sql
from ..facts.functions import functions
from ..facts.sqlite_files import quoted
from ..facts.views import VIEWS
from ..models import Base, fact_tables
from ..schema.shape import Shape
from ..snapshot.uris import sqlite_uri
from .columns_read import ColumnName, ColumnsRead
from .on_a_server import require_valid, simple_queries
from .sql_text import mentions, split_statements, without_index_hints
from .sql_tokens import with_other_schema

_EXPLAIN = re.compile(r"EXPLAIN\s+(QUERY\s+PLAN\s+)?", re.IGNORECASE)
# Only statements that begin like this are prepared. SQLite obeys some others, such as PRAGMA, while it prepares them.
_QUERY = re.compile(r"(SELECT|WITH|VALUES|INSERT|REPLACE|UPDATE|DELETE)\b", re.IGNORECASE)
_DEFINITION = re.compile(
    r"""CREATE \s+ (?P<temporary> TEMP\w*\s+)? (TABLE|VIEW) \s+ (IF\s+NOT\s+EXISTS\s+)? (\w+\.)?
        (?P<name> \w+ | "[^"]+" | `[^`]+` | \[[^\]]+\] ) \s*
        ( (?P<columns> \([^()]*\) )? \s* AS\b \s* (?P<query> .+ ) | (?P<declared> \(.+ ) )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_READS_NOTHING = re.compile(
    r"(ALTER|ANALYZE|ATTACH|BEGIN|COMMIT|CREATE|DETACH|DROP|END|PRAGMA|REINDEX|RELEASE|ROLLBACK|SAVEPOINT|VACUUM)\b",
    re.IGNORECASE,
)
_FILE = "hermes_orm_snapshot"  # The schema under which the real file is attached. "main" has the empty tables.
_FUNCTIONS = "SELECT DISTINCT name, type FROM pragma_function_list"
_COLLATIONS = "SELECT name FROM pragma_collation_list"
_COLUMNS = """
    SELECT t.rootpage, c.cid, lower(t.name), lower(c.name)
    FROM main.sqlite_master AS t, pragma_table_info(t.name, 'main') AS c WHERE t.type = 'table'
"""


class DryRun:
    """An in-memory database with empty tables, which have every column of the models and of ``shapes``.

    ``real`` is the connection that the statements are meant for, and the first shape is that of its file. The methods
    raise ``sqlite3.Error`` for a statement that does not compile.
    """

    def __init__(self, real: Connection, *shapes: Shape) -> None:
        is_sqlite, self._indexes = real.dialect.name == "sqlite", shapes[0].indexes
        self._dialect = real.dialect if is_sqlite else sqlite.dialect()
        self._server = None if is_sqlite else real
        self._only_in_file: set[str] = set()
        # Turn off the statement cache. We learn what a statement reads only while SQLite prepares it, and a cached
        # statement is not prepared again.
        self._sqlite = sqlite3.connect(":memory:", uri=True, isolation_level=None, cached_statements=0)
        try:
            self._create_tables(shapes)
            if is_sqlite:
                self._copy_names_from(real)
            for name in () if is_sqlite else functions():
                self._sqlite.create_function(name, -1, lambda *_: None)  # Only its name is needed.
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._sqlite.close()

    def _create_tables(self, shapes: Iterable[Shape]) -> None:
        ours = {**Base.metadata.tables, **fact_tables.metadata.tables}
        tables = {name: [column.name for column in table.columns] for name, table in ours.items()}
        for shape in shapes:
            for name, table in shape.tables.items():
                if table.columns and name not in VIEWS:
                    tables[name] = list(dict.fromkeys([*tables.get(name, ()), *table.columns]))
        for name, columns in tables.items():
            self._create_table("main", quoted(name), columns)
        for name, query in VIEWS.items():
            self._sqlite.execute(f"CREATE VIEW {name} AS {as_sql(query)}")
        self._columns = {(page, place): (table, name) for page, place, table, name in self._sqlite.execute(_COLUMNS)}

    def _create_table(self, schema: str, name: str, columns: Iterable[str]) -> None:
        """Create a table without keys or indexes, so that the bytecode fetches every value from the table itself."""
        self._sqlite.execute(f"CREATE TABLE {schema}.{name} ({', '.join(map(quoted, columns))})")

    def _copy_names_from(self, real: Connection) -> None:
        """Copy the real connection's other names: the search index, brought tables, functions and collations."""
        run: Any = real.exec_driver_sql
        for _, schema, file in run("PRAGMA database_list").all():
            if file and not schema.startswith("hermes_orm_"):
                name = _FILE if schema == "main" else schema
                self._sqlite.execute("ATTACH ? AS ?", (f"{sqlite_uri(Path(file))}?mode=ro", name))
        listed = "SELECT lower(name) FROM main.sqlite_master WHERE type IN ('table', 'view')"
        self._only_in_file = set(run(listed).scalars()) - {name for (name,) in self._sqlite.execute(listed)}
        never_called: Any = object
        for name, kind in set(map(tuple, run(_FUNCTIONS))) - set(self._sqlite.execute(_FUNCTIONS)):
            create = self._sqlite.create_function if kind == "s" else self._sqlite.create_window_function
            create(name, -1, never_called)
        for (name,) in set(map(tuple, run(_COLLATIONS))) - set(self._sqlite.execute(_COLLATIONS)):
            self._sqlite.create_collation(name, never_called)

    def read(self, statement: Any, *, with_hints: bool = True) -> ColumnsRead:
        """Return what a SQLAlchemy statement reads. Its parameters need no values."""
        if self._server is not None and isinstance(statement, TextClause):
            return self.read_text(statement.text)
        # Compile the statement as for a single Hermes file, because that is what the empty tables imitate.
        options = {"leaves_out_hints": not with_hints, "is_every_profile": False, "is_warehouse": False}
        try:
            return self._read_compiled(statement.compile(dialect=self._dialect, compile_kwargs=options))
        except (CompileError, sqlite3.Error):
            if self._server is None:
                raise
            return self._read_by_names(str(statement.compile(dialect=self._server.dialect, compile_kwargs=options)))

    def _read_compiled(self, compiled: Any) -> ColumnsRead:
        unset: Any = {
            name: [] if bind.expanding else None for bind, name in compiled.bind_names.items() if bind.required
        }
        sql = compiled.construct_expanded_state(unset).statement
        return self._prepare(
            self._for_empty_tables("; ".join(part.sql for part in split_statements(sql))), is_handwritten=False
        )

    def _read_by_names(self, sql: str) -> ColumnsRead:
        """Estimate what SQL reads from the names in it. This is for SQL that only the server can compile."""
        tables = {name: view.selected_columns.keys() for name, view in VIEWS.items()}
        tables |= {name: it.c.keys() for name, it in {**Base.metadata.tables, **fact_tables.metadata.tables}.items()}
        readings = [self._prepare(query, is_handwritten=True) for query in simple_queries(sql, tables)]
        return ColumnsRead(set().union(*(reading.direct for reading in readings)), mentions(sql))

    def _for_empty_tables(self, sql: str) -> str:
        """Rewrite SQL so that it compiles here, where the schema "main" holds the empty tables and not the file.

        ``INDEXED BY`` an index of the file is dropped, and a name such as ``main.state_meta`` is pointed at the file.
        """
        return with_other_schema(without_index_hints(sql, self._indexes), self._only_in_file, to=_FILE)

    @contextmanager
    def script(self) -> Iterator[None]:
        """Keep the tables and views that ``read_text`` defines until the end of the block, and then drop them."""
        self._sqlite.execute("BEGIN")
        try:
            yield
        finally:
            self._sqlite.rollback()

    def read_text(self, sql: str) -> ColumnsRead:
        """Return what one statement of SQL text reads. ``sql`` must come from ``sql_text.split``."""
        sql = self._for_empty_tables(sql)
        if explain := _EXPLAIN.match(sql):
            sql = sql[explain.end() :]
        if self._server is not None and not _READS_NOTHING.match(sql):
            require_valid(self._server, sql)
            try:
                return self._prepare(sql, is_handwritten=True)
            except sqlite3.Error:
                return self._read_by_names(sql)
        if definition := _DEFINITION.match(sql):
            return self._define(definition)
        return ColumnsRead() if _READS_NOTHING.match(sql) else self._prepare(sql, is_handwritten=True)

    def _define(self, definition: re.Match[str]) -> ColumnsRead:
        """Handle a script's CREATE TABLE or CREATE VIEW, and return what its query reads.

        An empty table with the same name and columns is created, so that the script's later statements compile.
        """
        run, name, query = self._sqlite.execute, definition["name"], definition["query"]
        # If a script creates one of Hermes' own tables, skip that. Later statements must still be seen to read Hermes'.
        if not definition["temporary"] and name.strip('"`[]').lower() in Base.metadata.tables:
            return ColumnsRead()
        if query is None:
            run(f"DROP TABLE IF EXISTS temp.{name}")
            run(f"CREATE TEMP TABLE {name} {definition['declared']}")
            return ColumnsRead()
        reading = self._prepare(query, is_handwritten=True)
        run(f"CREATE TEMP VIEW hermes_orm_defined {definition['columns'] or ''} AS {query}")
        try:
            columns = [column for (column,) in run("SELECT name FROM pragma_table_info('hermes_orm_defined')")]
        finally:
            run("DROP VIEW hermes_orm_defined")
        run(f"DROP TABLE IF EXISTS temp.{name}")
        self._create_table("temp", name, columns)
        return reading

    def _prepare(self, sql: str, *, is_handwritten: bool) -> ColumnsRead:
        """Prepare one query and return what it reads. ``is_handwritten`` is false for SQL that SQLAlchemy compiled."""
        if not _QUERY.match(sql):
            raise sqlite3.OperationalError("it does not begin as a query does")
        names = mentions(sql)
        resolved: Counter[ColumnName] = Counter()
        also_needed: set[ColumnName] = set()

        def record_read(action: int, table: str | None, column: str | None, schema: str | None, _view: object) -> int:
            if action == sqlite3.SQLITE_READ and table and column and schema != "temp":
                name = table.lower(), column.lower()
                resolved[name] += 1
                # The bytecode misses two kinds of column. One is named in handwritten SQL but never used, and must
                # still exist for the SQL to compile. The other is read from the attached file, as through a view in
                # that file.
                if (is_handwritten and name[1] in names and name[0] in Base.metadata.tables) or schema != "main":
                    also_needed.add(name)
            return sqlite3.SQLITE_OK

        self._sqlite.set_authorizer(record_read)
        try:
            with closing(self._sqlite.execute(f"EXPLAIN {sql}")) as program:
                fetched = self._columns_in_bytecode(program.fetchall())
        finally:
            self._sqlite.set_authorizer(None)
        return ColumnsRead(fetched | also_needed, names, resolved)

    def _columns_in_bytecode(self, program: list[Any]) -> set[ColumnName]:
        """Return the columns that a statement's bytecode fetches from the tables (https://sqlite.org/opcode.html).

        SQLite's authorizer callback is not enough for this. It reports every column of a view or a subquery, even
        unused ones, and it does not report the columns that USING or NATURAL joins on.
        """
        pages = {cursor: page for _, step, cursor, page, schema, *_ in program if step == "OpenRead" and schema == 0}
        places = {
            (pages[cursor], place) for _, step, cursor, place, *_ in program if step == "Column" and cursor in pages
        }
        tables = {self._columns[page, 0][0] for page in pages.values() if (page, 0) in self._columns}
        return {self._columns[place] for place in places if place in self._columns} | {(name, ROWS) for name in tables}
