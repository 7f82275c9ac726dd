"""The rows that a reader sees with ``origins``: the sessions that those origins have sent, whole."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import Table

from ...models import stored_tables as tables


def literal(dialect: str, text: str) -> str:
    """In hexadecimal, no character of a name can pass for a quote or for one of the driver's parameters."""
    spelt = text.encode().hex()
    return f"CAST(x'{spelt}' AS TEXT)" if dialect == "sqlite" else f"convert_from(decode('{spelt}', 'hex'), 'UTF8')"


def conditions(dialect: str, schema: str, origins: Sequence[str]) -> dict[Table, str]:
    """For each table, SQL for whether a row is shown. ``hermes_last_seen`` comes last, since the others read it."""
    is_chosen = f"origin IN (VALUES {', '.join(f'({literal(dialect, origin)})' for origin in origins)})"
    sent = f"SELECT session_id FROM {schema}.{tables.last_seen.name} WHERE {is_chosen}"
    found = {table: f"{tables.session_key(table).name} IN ({sent})" for table in (*tables.SESSIONS, *tables.DETAILS)}
    found[tables.delegations] = f"{is_chosen} OR coalesce(parent_session_id, '') IN ({sent})"
    found[tables.prompts] = " OR ".join(
        f"hash IN (SELECT {key} FROM {schema}.{tables.sessions.name} WHERE id IN ({sent}) AND {key} IS NOT NULL)"
        for key in ("system_prompt_hash", "tool_names")
    )
    return found | {tables.origins: is_chosen, tables.last_seen: is_chosen}
