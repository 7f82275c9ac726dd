"""Selects the rows that a reader sees with ``origins``.

The reader sees each session that one of those origins has sent, including what other origins have added to it.
"""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import Table

from ...models import stored_tables as tables
from ...statements.literals import literal


def conditions(dialect: str, schema: str, origins: Sequence[str]) -> dict[Table, str]:
    """Return, for each table, the SQL condition under which a row is shown.

    ``hermes_last_seen`` comes last, because ``file`` deletes rows in this order and the other conditions read it.
    """
    is_chosen = f"origin IN ({', '.join(literal(dialect, origin) for origin in origins)})"
    sent = f"SELECT session_id FROM {schema}.{tables.last_seen.name} WHERE {is_chosen}"
    found = {table: f"{tables.session_key(table).name} IN ({sent})" for table in (*tables.SESSIONS, *tables.DETAILS)}
    found[tables.delegations] = f"{is_chosen} OR coalesce(parent_session_id, '') IN ({sent})"
    found[tables.prompts] = " OR ".join(
        f"hash IN (SELECT {key} FROM {schema}.{tables.sessions.name} WHERE id IN ({sent}) AND {key} IS NOT NULL)"
        for key in ("system_prompt_hash", "tool_names")
    )
    return found | {tables.origins: is_chosen, tables.last_seen: is_chosen}
