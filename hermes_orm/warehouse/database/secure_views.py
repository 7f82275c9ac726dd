"""Views that never show a reader the rows which row-level security hides from that reader.

A PostgreSQL view reads its tables with its owner's rights, and an owner is exempt from their policies. From version 15
a view can use the reader's rights instead. Where that is impossible, it raises an error for a restricted reader.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row

from .catalog import NAMED, ask, is_postgresql, literal, quoted, run

_FIRST_VERSION_WITH_READERS_RIGHTS = (15,)
_REFUSAL = (
    "This view cannot apply row-level security. Query its tables or, from PostgreSQL 15, have its owner run "
    "ALTER VIEW {} SET (security_invoker = true)"
)
_TABLES_READ = f"""
    WITH RECURSIVE used (oid) AS (
        SELECT c.oid FROM {NAMED}
        UNION
        SELECT d.refobjid FROM used JOIN pg_rewrite rule ON rule.ev_class = used.oid
        JOIN pg_depend d ON d.classid = CAST('pg_rewrite' AS regclass) AND d.objid = rule.oid
        WHERE d.refclassid = CAST('pg_class' AS regclass)
    )
    SELECT t.oid, format('%I.%I', n.nspname, t.relname) AS full_name, t.relrowsecurity AS has_row_security
    FROM used JOIN pg_class t USING (oid) JOIN pg_namespace n ON n.oid = t.relnamespace
    WHERE t.relkind IN ('r', 'p') AND n.nspname <> 'pg_catalog' ORDER BY 2
"""


def uses_readers_rights(view_oid: str) -> str:
    """SQL for whether a view has ``security_invoker``, given SQL for its oid."""
    return f"""EXISTS (
        SELECT FROM pg_class v, pg_options_to_table(v.reloptions)
        WHERE v.oid = {view_oid}
          AND CASE WHEN option_name = 'security_invoker' THEN CAST(option_value AS boolean) END)"""


def create_view(connection: Connection, name: str, query: str) -> None:
    """Create or replace a view, on SQLite or PostgreSQL. ``query`` should read tables, and no other view."""
    if not is_postgresql(connection):
        run(connection, f"DROP VIEW IF EXISTS {name}")
        run(connection, f"CREATE VIEW {name} AS {query}")
    elif (connection.dialect.server_version_info or ()) >= _FIRST_VERSION_WITH_READERS_RIGHTS:
        run(connection, f"CREATE OR REPLACE VIEW {quoted(name)} WITH (security_invoker = true) AS {query}")
    else:
        run(connection, f"CREATE OR REPLACE VIEW {quoted(name)} AS {query}")
        use_owners_rights(connection, name)


def tables_read_by(connection: Connection, view: str) -> Sequence[Row[*tuple[Any, ...]]]:
    """Each table's ``oid``, ``full_name`` and ``has_row_security``."""
    return ask(connection, _TABLES_READ, [view])


def use_owners_rights(connection: Connection, view: str) -> None:
    """Make a view read its tables with its owner's rights, but fail for a reader whom row-level security restricts."""
    described = f"""SELECT pg_get_viewdef(c.oid), format('%s.%I', CAST(c.relnamespace AS regnamespace), c.relname)
        FROM {NAMED}"""
    ((query, full_name),) = ask(connection, described, [view])
    restrictions = [
        f"row_security_active(CAST({literal(table.full_name)} AS regclass))"
        for table in tables_read_by(connection, view)
    ]
    would_leak = f"({' OR '.join(restrictions)}) AND NOT {uses_readers_rights(f'to_regclass({literal(full_name)})')}"
    # Plain SQL has no way to raise an error. So cast the message to boolean: that fails, and the error quotes it.
    guard = f"CAST(CASE WHEN {would_leak} THEN {literal(_REFUSAL.format(view))} ELSE 'true' END AS boolean)"
    guarded = f"SELECT * FROM ({query.rstrip().removesuffix(';')}) AS unguarded WHERE {guard}"
    run(connection, f"CREATE OR REPLACE VIEW {quoted(view)} WITH (security_barrier = true) AS {guarded}")
