"""Refuses a PostgreSQL role that could do only part of a job, and finds what is hidden from a role."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from sqlalchemy import Column, Connection, func, select
from sqlalchemy.dialects import postgresql

from ...errors import HermesError
from .catalog import NAMED, ask, is_postgresql

# Each is a condition on a role ``r`` and a relation ``c``. A member of the owning role counts as an owner.
_OWNS = "pg_has_role(r.oid, c.relowner, 'USAGE')"
_SEES_ALL_ROWS = f"""has_table_privilege(r.oid, c.oid, 'SELECT')
    AND (r.rolsuper OR r.rolbypassrls OR NOT c.relrowsecurity OR ({_OWNS} AND NOT c.relforcerowsecurity))"""
# Only a superuser may give a new table to a role that could not have created it.
_MAY_REPLACE = f"""{_OWNS} AND has_schema_privilege(r.oid, c.relnamespace, 'CREATE')
    AND (r.rolsuper OR has_schema_privilege(c.relowner, c.relnamespace, 'CREATE'))"""
_MAY_ANALYZE = f"""{_OWNS}
    OR pg_has_role(r.oid, (SELECT datdba FROM pg_database WHERE datname = current_database()), 'USAGE')"""
_MOST_ROLES_NAMED = 5


def require_all_rows(connection: Connection, tables: Collection[str], doing: str) -> None:
    """Refuse a role from which row-level security can hide rows. ``doing`` begins the error, as in "Forgetting"."""
    _require(connection, tables, _SEES_ALL_ROWS, f"{doing} needs a role that sees the rows of every origin")


def require_right_to_replace(connection: Connection, relations: Collection[str]) -> None:
    need = "The upgrade needs a role that owns the tables, may create tables beside them, and sees all their rows"
    _require(connection, relations, f"{_MAY_REPLACE} AND {_SEES_ALL_ROWS}", need)


def require_right_to_analyze(connection: Connection, tables: Collection[str], doing: str) -> None:
    need = f"{doing} needs a role that owns the tables, because the server's statistics hold samples of their text"
    _require(connection, tables, f"({_MAY_ANALYZE}) AND {_SEES_ALL_ROWS}", need)


def is_restricted(connection: Connection, table: str) -> bool:
    """Whether row-level security can hide rows of this table from the connection's role."""
    return is_postgresql(connection) and bool(connection.scalar(select(func.row_security_active(table))))


def taken_keys(connection: Connection, key: Column[str], wanted: Sequence[str], origin: str) -> set[str]:
    """Return those of ``wanted`` that a row has as its primary ``key``, even a row that this role cannot see."""
    if not is_restricted(connection, key.table.name):
        return set(connection.scalars(select(key).where(key.in_(wanted))))
    with connection.begin_nested() as attempt:  # Only an attempt to store a key shows that a hidden row has it.
        rows = [{key.name: name, "origin": origin} for name in wanted]
        insert = postgresql.insert(key.table).values(rows).on_conflict_do_nothing().returning(key)
        free = set(connection.scalars(insert))
        attempt.rollback()
    return set(wanted) - free


def _require(connection: Connection, relations: Collection[str], condition: str, need: str) -> None:
    if not is_postgresql(connection):
        return
    query = f"""
        SELECT r.rolname AS name, r.rolname = current_user AS is_ours,
               NOT EXISTS (SELECT FROM {NAMED} WHERE NOT ({condition})) AS is_able
        FROM pg_roles r WHERE r.rolcanlogin OR r.rolname = current_user ORDER BY r.rolsuper, r.rolname
    """
    roles = ask(connection, query, relations)
    ours = next(role for role in roles if role.is_ours)
    if not ours.is_able:
        able = " or ".join([repr(role.name) for role in roles if role.is_able][:_MOST_ROLES_NAMED])
        raise HermesError(
            f"{need}, and {ours.name!r} is not such a role. Nothing was changed. Run it as {able or 'a superuser'}."
        )
