"""Carries owners, grants and row-level security over from a PostgreSQL warehouse's old tables to its new ones.

An upgrade calls ``record_access`` before it changes anything, and ``apply_access`` when the new tables and views are
complete, both in its one transaction. SQLite has no roles, so there they do nothing.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from ...errors import HermesError
from .catalog import NAMED, ask, is_postgresql, quoted, run
from .postgresql import search_first
from .roles import require_right_to_replace
from .secure_views import tables_read_by, use_owners_rights, uses_readers_rights

_ROLE = "CASE WHEN {0} = 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid({0})) END"
_RELATIONS = f"""
    SELECT c.relname AS name, n.nspname AS schema, {_ROLE.format("c.relowner")} AS owner, c.relkind = 'v' AS is_view,
           c.relrowsecurity AS has_row_security, c.relforcerowsecurity AS restricts_owner,
           {uses_readers_rights("c.oid")} AS uses_readers_rights,
           ARRAY(SELECT CAST(attname AS text) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) AS columns
    FROM {NAMED} JOIN pg_namespace n ON n.oid = c.relnamespace
"""
_GRANTS = f"""
    SELECT {_ROLE.format("grantee")}, privilege_type, NULL, is_grantable
    FROM {NAMED}, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner)))
    UNION
    SELECT {_ROLE.format("grantee")}, privilege_type, CAST(a.attname AS text), is_grantable
    FROM {NAMED} JOIN pg_attribute a ON a.attrelid = c.oid AND NOT a.attisdropped, aclexplode(a.attacl)
"""
_POLICIES = f"""
    SELECT p.polname, concat_ws(' ',
        CASE WHEN p.polpermissive THEN 'AS PERMISSIVE' ELSE 'AS RESTRICTIVE' END,
        'FOR', CASE p.polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                             WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
        'TO', (SELECT string_agg({_ROLE.format("member")}, ', ') FROM unnest(p.polroles) AS member),
        'USING (' || pg_get_expr(p.polqual, c.oid) || ')',
        'WITH CHECK (' || pg_get_expr(p.polwithcheck, c.oid) || ')')
    FROM {NAMED} JOIN pg_policy p ON p.polrelid = c.oid
"""
_HAS_READER_WITHOUT_TABLES = f"""
    SELECT FROM {NAMED}, pg_roles r, unnest(CAST(:tables AS text[])) AS its_table
    WHERE has_any_column_privilege(r.oid, c.oid, 'SELECT') AND NOT has_table_privilege(r.oid, its_table, 'SELECT')
    LIMIT 1
"""
_THIS_TABLE = "hermes_orm_this_table"  # A placeholder for a table's own name in its recorded policies.


class Grant(NamedTuple):
    role: str  # Quoted for use in SQL, or PUBLIC.
    privilege: str
    column: str | None
    may_pass_on: bool


class Policy(NamedTuple):
    name: str
    clauses: str  # All that follows the table's name in CREATE POLICY.


@dataclass(frozen=True)
class Access:
    """Who may do what with one table or view."""

    name: str
    schema: str
    owner: str
    is_view: bool
    has_row_security: bool
    restricts_owner: bool
    uses_readers_rights: bool
    columns: Sequence[str]
    grants: Sequence[Grant]
    policies: Sequence[Policy]


def record_access(connection: Connection, relations: Sequence[str]) -> dict[str, Access]:
    """Lock the existing relations and return their access. Raise an error if our role could not replace them.

    The first of ``relations`` must exist. Its schema is the warehouse's, and for the rest of the transaction new tables
    are created there.
    """
    if not is_postgresql(connection):
        return {}
    schema = ask(connection, _RELATIONS, relations[:1])[0].schema
    found = [row for row in ask(connection, _RELATIONS, relations) if row.schema == schema]
    names = sorted(row.name for row in found)
    require_right_to_replace(connection, names)
    search_first(connection, schema)
    # Without the lock, a host with an earlier release could write a row after its table was copied, and the row would
    # be lost when the table is dropped.
    tables = ", ".join(sorted(quoted(row.name) for row in found if not row.is_view))
    run(connection, f"LOCK TABLE {tables} IN ACCESS EXCLUSIVE MODE")
    return {name: _access_to(connection, name) for name in names}


def apply_access(
    connection: Connection, recorded: Mapping[str, Access], takes_after: Mapping[str, str | Sequence[str]]
) -> None:
    """Give each new table or view exactly the access of an old one, replacing what default privileges gave it.

    ``takes_after`` maps each new name to an old name, or to a list of which the first recorded name is used. If
    ``recorded`` is empty, the warehouse is new and the default privileges stay.
    """
    if not recorded:
        return
    pairs = []
    for name, older in takes_after.items():
        candidates = [older] if isinstance(older, str) else older
        if (old := next((recorded[each] for each in candidates if each in recorded), None)) is None:
            raise HermesError(f"The warehouse has lost its {candidates[-1]}. Restore it from a backup.")
        pairs.append((_access_to(connection, name), old))
    # Tables come first, because the set-up of a view depends on the access to its tables.
    for new, old in sorted(pairs, key=lambda pair: pair[0].is_view):
        run(connection, f"ALTER TABLE {quoted(new.name)} OWNER TO {old.owner}")
        _copy_grants(connection, new, old)
        if new.is_view:
            _keep_view_access(connection, new, old)
        elif "origin" in new.columns or "origin" not in old.columns:
            # Policies filter by ``origin``, so they cannot move to a table without that column, such as
            # ``hermes_forgotten``.
            _copy_row_security(connection, new, old)


def _access_to(connection: Connection, name: str) -> Access:
    (relation,) = ask(connection, _RELATIONS, [name])
    grants = [Grant(*row) for row in ask(connection, _GRANTS, [name])]
    return Access(**relation._asdict(), grants=grants, policies=_policies_of(connection, name))


def _policies_of(connection: Connection, table: str) -> list[Policy]:
    """A table's policies, with ``_THIS_TABLE`` wherever one refers to the table itself.

    A condition such as ``t.origin = hermes_messages.origin`` must name the new table once it is copied there. Only the
    server can tell which words are the table's name, so the table is renamed while the server prints its policies.
    """
    if not ask(connection, _POLICIES, [table]):
        return []
    with connection.begin_nested() as savepoint:
        run(connection, f"ALTER TABLE {quoted(table)} RENAME TO {_THIS_TABLE}")
        policies = [Policy(*row) for row in ask(connection, _POLICIES, [_THIS_TABLE])]
        savepoint.rollback()
    return policies


def _copy_grants(connection: Connection, new: Access, old: Access) -> None:
    holders = ", ".join({old.owner, *(grant.role for grant in new.grants)})
    run(connection, f"REVOKE ALL ON {quoted(new.name)} FROM {holders} CASCADE")
    for grant in old.grants:
        is_for_writing_a_view = new.is_view and grant.privilege != "SELECT" and grant.role != old.owner
        if is_for_writing_a_view or grant.column not in (None, *new.columns):
            continue
        column = f"({quoted(grant.column)})" if grant.column else ""
        option = "WITH GRANT OPTION" if grant.may_pass_on else ""
        run(connection, f"GRANT {grant.privilege} {column} ON {quoted(new.name)} TO {grant.role} {option}")


def _copy_row_security(connection: Connection, new: Access, old: Access) -> None:
    table = quoted(new.name)
    run(connection, f"ALTER TABLE {table} {'ENABLE' if old.has_row_security else 'DISABLE'} ROW LEVEL SECURITY")
    run(connection, f"ALTER TABLE {table} {'FORCE' if old.restricts_owner else 'NO FORCE'} ROW LEVEL SECURITY")
    for policy in new.policies:
        run(connection, f"DROP POLICY {quoted(policy.name)} ON {table}")
    for policy in old.policies:
        clauses = policy.clauses.replace(_THIS_TABLE, new.name)
        try:
            run(connection, f"CREATE POLICY {quoted(policy.name)} ON {table} {clauses}")
        except DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise HermesError(
                f"The upgrade cannot carry the policy {policy.name!r} of {old.name} over to {new.name}: {cause}. "
                "Nothing was changed. Rewrite the policy so that it reads only the column origin, and try again."
            ) from None


def _keep_view_access(connection: Connection, new: Access, old: Access) -> None:
    """Make the new view show each reader the same rows as the old table or view did: no more, and no fewer."""
    tables = tables_read_by(connection, new.name)
    if any(table.has_row_security for table in tables):
        return
    if old.has_row_security:
        raise HermesError(
            f"{old.name} has row-level security, but the tables behind the new view {new.name} would have none. "
            "Nothing was changed. Give all of the warehouse's tables the same policies, and try again."
        )
    # An administrator may have hidden the text from a role by granting it only the view, or only some columns. That
    # role cannot read the tables behind the new view, so the view must read them with its owner's rights.
    if new.uses_readers_rights and not old.uses_readers_rights:
        names = [table.full_name for table in tables]
        if ask(connection, _HAS_READER_WITHOUT_TABLES, [new.name], tables=names):
            use_owners_rights(connection, new.name)
