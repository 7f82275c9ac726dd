"""Revision 4 stores each session once, in the shape that the models read. The old tables are copied and dropped."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from sqlalchemy import Column, ColumnElement, Connection, Table, Text, select

from ...facts.views import VIEWS
from ...models import stored_tables as tables
from ..choices import LIST_NOT_KEPT
from ..database.catalog import is_postgresql, run
from ..database.dependents import drop_relations
from ..database.privileges import Access, apply_access, record_access
from ..privacy.redacting import redact_stored
from ..stored_sessions import read_sessions, sent_by
from . import creating, v2, v3
from .v3_tables import OLD_TABLES, OldTables
from .v4_copying import Copier
from .v4_totals import day_totals, require_same_days

_OLD_VIEW = "hermes_spend"
REPLACED = (*OLD_TABLES, _OLD_VIEW)
_IN_EVERY_REVISION = "hermes_messages"
# Each new table gets the owner, grants and policies of the old table that is named here. If the warehouse's revision
# lacked that old table, the new one gets those of ``_IN_EVERY_REVISION``.
_GETS_ACCESS_OF = {
    tables.sessions: "hermes_sessions",
    tables.left_over_sessions: "hermes_sessions",
    tables.last_seen: "hermes_sessions",
    tables.messages: "hermes_messages",
    tables.calls: "hermes_tool_calls",
    tables.turns: "hermes_turns",
    tables.usage: "hermes_usage",
    tables.shares: "hermes_shares",
    tables.model_usage: "hermes_model_usage",
    tables.delegations: "hermes_delegations",
    tables.prompts: "hermes_prompts",
    tables.origins: "hermes_origins",
    tables.forgotten: "hermes_forgotten",
}


def upgrade(connection: Connection, revision: int, version_table: str) -> None:
    """Bring a warehouse of any earlier revision to this one, in the caller's transaction."""
    access = record_access(connection, [version_table, *REPLACED, tables.forgotten.name])
    operations = Operations(MigrationContext.configure(connection))
    if revision < 2:
        v2.upgrade(operations)
    if revision < 3:
        v3.upgrade(operations)

    _move_salt(operations)
    # The table of requests to forget stays. The new table of origins has the same name as the old one, so it is
    # created later, after the old one is dropped.
    creating.create_tables(connection, (it for it in _GETS_ACCESS_OF if it not in (tables.origins, tables.forgotten)))
    old = OldTables(connection)
    origins = [_origin_row(old, row) for row in old.origins()]
    copier = Copier(connection, old, merges_only_clones=_has_restricted_hosts(access))
    copier.copy_all()
    require_same_days(
        day_totals(connection, old.shares, leaving_out=old.clones.keys() | copier.diverged_before),
        day_totals(connection, tables.shares, leaving_out=copier.diverged_after),
    )
    drop_relations(connection, views=[_OLD_VIEW], tables=OLD_TABLES)
    _store_origins(connection, origins)
    creating.create_views(connection)
    if is_postgresql(connection):
        _pass_on_access(connection, access)
        run(connection, f"ANALYZE {', '.join(table.name for table in _GETS_ACCESS_OF)}")


def _move_salt(operations: Operations) -> None:
    """Give the salt of the requests to forget a column. Revision 3 kept it as the digest of a row of its own."""
    connection, requests = operations.get_bind(), tables.forgotten
    is_salt = requests.c.kind == "salt"
    # There is no salt yet if the only request was ``text_before``, which has no digest.
    salt = connection.scalar(select(requests.c.digest).where(is_salt)) or secrets.token_hex(16)
    operations.add_column(requests.name, Column("salt", Text))
    connection.execute(requests.delete().where(is_salt))
    connection.execute(requests.update().values(salt=salt))


def _has_restricted_hosts(access: Mapping[str, Access]) -> bool:
    """Whether row-level security applies to a role that syncs. Such a role cannot add to another origin's session."""
    sessions = access.get("hermes_sessions")
    if sessions is None or not sessions.has_row_security:
        return False
    return any(grant.privilege == "INSERT" and grant.role != sessions.owner for grant in sessions.grants)


def _origin_row(old: OldTables, row: dict[str, Any]) -> dict[str, Any]:
    kept = {name: cell for name, cell in row.items() if name in tables.origins.c} | {"stamp": None, "reprice": False}
    # Earlier releases did not store a price list, so the next sync must be given it again. A sync with prices wrote no
    # stamp, so a missing stamp shows that the origin's last sync still used its list.
    if row["stamp"] is None and old.has_listed_costs(row["origin"]):
        kept["price_list"] = LIST_NOT_KEPT
    return kept


def _store_origins(connection: Connection, origins: Sequence[dict[str, Any]]) -> None:
    creating.create_tables(connection, [tables.origins])
    for row in origins:
        if row["redact"]:  # The merge can have added unredacted text to its sessions, from another origin's version.
            redact_stored(connection, row["origin"])
    for row in origins:
        # On a server a new origin redacts by default, and an old one that never sent text gets the same default. The
        # exception is an origin that shares a session whose unredacted text came from another origin, because its
        # next sync would redact that text for good.
        if is_postgresql(connection) and not row["content"] and not _has_unredacted_text(connection, row["origin"]):
            row["redact"] = True
        connection.execute(tables.origins.insert(), row)


def _has_unredacted_text(connection: Connection, origin: str) -> bool:
    def is_unredacted(table: Table) -> ColumnElement[bool]:
        return table.c.id.in_(sent_by(origin)) & table.c.has_text & ~table.c.is_redacted

    return bool(list(read_sessions(connection, ["id"], is_unredacted)))


def _pass_on_access(connection: Connection, access: Mapping[str, Access]) -> None:
    old_names = {table.name: name for table, name in _GETS_ACCESS_OF.items()} | {name: name for name in VIEWS}
    apply_access(connection, access, {new: (old, _IN_EVERY_REVISION) for new, old in old_names.items()})
    for function in creating.FUNCTIONS:
        run(connection, f"ALTER FUNCTION {function} OWNER TO {access[_IN_EVERY_REVISION].owner}")
