"""Finds users' own objects that depend on our tables. An upgrade drops the tables, and would break or delete them."""

from __future__ import annotations

import re
from collections.abc import Collection

from sqlalchemy import Connection

from ...errors import HermesError
from .catalog import NAMED, ask, is_postgresql, quoted, run

_IN_POSTGRESQL = f"""
    WITH ours AS (SELECT c.oid, c.reltype FROM {NAMED}),
    -- A view's query, a constraint and a policy are objects of their own, each of which is part of a relation.
    parts (classid, objid, relation, is_view) AS (
        SELECT tableoid, oid, ev_class, rulename = '_RETURN' FROM pg_rewrite
        UNION ALL SELECT tableoid, oid, conrelid, false FROM pg_constraint
        UNION ALL SELECT tableoid, oid, polrelid, false FROM pg_policy
    )
    SELECT CASE WHEN is_view THEN pg_describe_object(CAST('pg_class' AS regclass), relation, 0)
                ELSE pg_describe_object(classid, objid, 0) END
    FROM pg_depend LEFT JOIN parts USING (classid, objid)
    WHERE deptype = 'n' AND coalesce(relation, 0) NOT IN (SELECT oid FROM ours) AND (
        (refclassid = CAST('pg_class' AS regclass) AND refobjid IN (SELECT oid FROM ours))
        OR (refclassid = CAST('pg_type' AS regclass) AND refobjid IN (SELECT reltype FROM ours))
    )
    -- These would not stop DROP TABLE, but vanish with the table.
    UNION SELECT pg_describe_object(tableoid, oid, 0) FROM pg_trigger
    WHERE NOT tgisinternal AND tgrelid IN (SELECT oid FROM ours)
    UNION SELECT pg_describe_object(tableoid, oid, 0) FROM pg_publication_rel WHERE prrelid IN (SELECT oid FROM ours)
"""


def refuse_dependents(connection: Connection, relations: Collection[str]) -> None:
    """Raise an error that names every view, foreign key or trigger of the user's own that needs these relations."""
    if is_postgresql(connection):
        found = {description for (description,) in ask(connection, _IN_POSTGRESQL, relations)}
    else:
        found = _in_sqlite(connection, relations)
    if found:
        raise HermesError(
            f"The upgrade replaces the warehouse's tables, and these depend on them: {'; '.join(sorted(found))}. "
            "Nothing was changed. Save their definitions and drop them, run `hermes-orm sync`, and create them again."
        )


def drop_relations(connection: Connection, *, views: Collection[str], tables: Collection[str]) -> None:
    """Drop the views and tables that exist.

    On PostgreSQL one statement drops all the tables, because a policy on one table can depend on another.
    """
    for kind, names in (("VIEW", views), ("TABLE", tables)):
        each = [quoted(name) for name in names]
        for listed in [", ".join(each)] if each and is_postgresql(connection) else each:
            run(connection, f"DROP {kind} IF EXISTS {listed}")


def _in_sqlite(connection: Connection, relations: Collection[str]) -> set[str]:
    """SQLite records no dependencies, so look for the names among the words of each definition."""
    ours, found = set(relations), set()
    for kind, name, definition in connection.exec_driver_sql("SELECT type, name, sql FROM sqlite_master").all():
        if kind == "table" and name not in ours:
            parents = connection.exec_driver_sql('SELECT lower("table") FROM pragma_foreign_key_list(?)', (name,))
            if ours.intersection(parents.scalars().all()):
                found.add(f"a foreign key of table {name}")
        elif kind in ("view", "trigger") and name not in ours and ours & set(re.findall(r"\w+", definition.lower())):
            found.add(f"{kind} {name}")
    return found
