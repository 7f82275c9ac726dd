"""Revision 3 adds the remaining columns of Hermes' tables, prompts, delegations and the requests to forget.

It also adds ``hermes_asides``, for the messages that are outside a session's history, such as undone ones.
"""

from typing import Any

import sqlalchemy as sa
from alembic.operations import Operations

from . import v2

TIME = sa.DateTime(timezone=True)
TEXT, WHOLE, REAL, FLAG = sa.Text, sa.BigInteger, sa.Double, sa.Boolean


def _of(kind: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


# These hold the cells of Hermes' columns for which the warehouse has no column of its own.
_UNKNOWN = _of(TEXT, "other_numbers other_text")
_OF_MESSAGES = {
    **_of(TEXT, "sender"),
    **_of(WHOLE, "size active compacted observed token_count"),
    **_of(TEXT, "seen_again display_kind effect_disposition message_uid platform_message_id display_metadata"),
    **_of(TEXT, "summary reasoning reasoning_content reasoning_details codex_reasoning_items"),
}
ADDED: dict[str, dict[str, Any]] = {
    "hermes_sessions": {
        **_of(TEXT, "project chat kanban_task job_name"),
        **_of(WHOLE, "compaction_count"),
        **_of(FLAG, "is_shared is_imported has_text"),
        **_of(WHOLE, "revision stored_message_count"),
        **_of(TEXT, "parent_id stored_source settings checkpoints"),
        **_of(TIME, "upgraded_until"),
        **_of(TEXT, "created_source session_key chat_id chat_type thread_id display_name origin_json model_config"),
        **_of(TEXT, "system_prompt_hash cwd git_branch git_repo_root billing_provider billing_base_url billing_mode"),
        **_of(TEXT, "cost_status cost_source pricing_version title_source last_activity_description"),
        **_of(TEXT, "last_activity_provenance handoff_state handoff_platform handoff_error"),
        **_of(TEXT, "compression_failure_error profile_name transport_profile tool_names prompt_cache_clock"),
        **_of(WHOLE, "runtime_revision runtime_generation expiry_finalized tool_call_count input_tokens output_tokens"),
        **_of(WHOLE, "cache_read_tokens cache_write_tokens reasoning_tokens git_metadata_generation api_call_count"),
        **_of(WHOLE, "compression_fallback_streak compression_ineffective_count compression_overload_streak"),
        **_of(WHOLE, "rewind_count archived auto_archived pinned hidden transcript_revision"),
        **_of(REAL, "started_at ended_at estimated_cost_usd actual_cost_usd last_activity_at last_read_at"),
        **_of(REAL, "compression_failure_cooldown_until compression_recovery_deadline"),
        **_UNKNOWN,
    },
    "hermes_usage": {**_of(REAL, "first_seen last_seen stored_cost_usd"), "stored_cost_basis": TEXT},
    "hermes_messages": _OF_MESSAGES,
    "hermes_openings": _OF_MESSAGES,
    "hermes_turns": {"total_tokens": WHOLE, "cost_usd": REAL},
    "hermes_origins": _of(TEXT, "change absent_columns"),
}
_OF_SESSION = {**_of(TEXT, "origin session_id"), "ordinal": WHOLE}
# Each new table's key, and its other columns.
CREATED: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "hermes_asides": (
        _OF_SESSION,
        {
            **{"id": WHOLE, "role": TEXT, "sent": TIME},
            **_of(FLAG, "is_undone is_summary"),
            **_of(TEXT, "tool_call_id tool_name finish_reason text author tool_calls folded"),
            **_OF_MESSAGES,
        },
    ),
    "hermes_model_usage": (
        _OF_SESSION,
        {
            **_of(TEXT, "model billing_provider billing_base_url billing_mode task cost_status cost_source"),
            **_of(WHOLE, "api_call_count input_tokens output_tokens cache_read_tokens cache_write_tokens"),
            **_of(WHOLE, "reasoning_tokens"),
            **_of(REAL, "estimated_cost_usd actual_cost_usd first_seen last_seen"),
            **_UNKNOWN,
        },
    ),
    "hermes_delegations": (
        _of(TEXT, "origin session_id delegation_id"),
        {
            **_of(TEXT, "origin_session origin_ui_session_id origin_session_id state delivery_state delivery_claim"),
            **_of(TEXT, "owner_execution_id task_json result_json event_json"),
            **_of(WHOLE, "delivery_attempts owner_pid owner_started_at"),
            **_of(REAL, "dispatched_at completed_at updated_at delivered_at delivery_claimed_at"),
            **_UNKNOWN,
        },
    ),
    "hermes_prompts": (_of(TEXT, "origin hash"), {"prompt": TEXT}),
}

_OWN = "{0}.origin = s.origin AND {0}.session_id = s.id"
_FILLING = (
    f"""UPDATE hermes_sessions AS s SET
        revision = CASE WHEN counters IS NULL THEN 1 ELSE 2 END,
        upgraded_until = last_active,
        parent_id = CASE WHEN depth > 0 THEN parent_session_id END,
        has_text = title IS NOT NULL
            OR EXISTS (SELECT 1 FROM hermes_messages m WHERE {_OWN.format("m")} AND m.text IS NOT NULL)""",
    """UPDATE hermes_usage SET
        stored_cost_usd = CASE WHEN cost_basis <> 'listed' THEN cost_usd END,
        stored_cost_basis = CASE WHEN cost_basis <> 'listed' THEN cost_basis ELSE 'unknown' END""",
    # Revision 2 kept the calls and turns outside the history, but not their messages. From revision 3, a sync
    # recognises a call or a turn by its message's id, so each missing message gets a row without text.
    """INSERT INTO hermes_asides (origin, session_id, ordinal, id, role, sent, author, is_undone, is_summary)
        SELECT origin, session_id, row_number() OVER (PARTITION BY origin, session_id ORDER BY message_id) - 1,
               message_id, role, sent, author, is_undone, FALSE
        FROM (
            SELECT origin, session_id, message_id, 'assistant' AS role, called AS sent, 'model' AS author, is_undone
            FROM hermes_tool_calls
            UNION SELECT origin, session_id, message_id, 'user', started, author, is_undone FROM hermes_turns
        ) AS made
        WHERE message_id IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM hermes_messages m
            WHERE m.origin = made.origin AND m.session_id = made.session_id AND m.id = made.message_id
        )""",
)
_GRANTS = """
    SELECT DISTINCT privilege_type, CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS text) END
    FROM pg_class, aclexplode(relacl)
    WHERE oid = CAST('hermes_messages' AS regclass) AND grantee <> relowner AND NOT relrowsecurity
      AND privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
"""


def spend_query(dialect: str) -> str:
    """Return the query of the view ``hermes_spend``."""
    return v2.spend_query(dialect).replace("AS unpriced_tokens", "AS unpriced_tokens, s.project, s.chat, s.kanban_task")


def upgrade(op: Operations) -> None:
    for table, columns in ADDED.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    for table, (key, columns) in CREATED.items():
        op.create_table(
            table,
            *(sa.Column(name, kind, primary_key=True) for name, kind in key.items()),
            *(sa.Column(name, kind) for name, kind in columns.items()),
        )
    op.create_table(
        "hermes_forgotten",
        sa.Column("kind", TEXT, primary_key=True),
        sa.Column("digest", TEXT, primary_key=True),
        sa.Column("until", REAL, nullable=False),
    )
    connection = op.get_bind()
    for statement in _FILLING:
        connection.exec_driver_sql(statement)
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("DROP VIEW IF EXISTS hermes_spend")
        connection.exec_driver_sql(f"CREATE VIEW hermes_spend AS {spend_query('sqlite')}")
    else:
        _replace_view(connection)
        _pass_on_grants(connection)


def _replace_view(connection: sa.Connection) -> None:
    """Replace the view, which keeps its grants and the views built on it.

    Replacing would reset options such as security_invoker, so they are read first and set again.
    """
    options = connection.scalar(
        sa.text("SELECT array_to_string(reloptions, ', ') FROM pg_class WHERE oid = to_regclass('hermes_spend')")
    )
    kept = f"WITH ({options})" if options else ""
    connection.exec_driver_sql(f"CREATE OR REPLACE VIEW hermes_spend {kept} AS {spend_query('postgresql')}")


def _pass_on_grants(connection: sa.Connection) -> None:
    """Copy the grants on ``hermes_messages`` to the new tables, unless that table has row-level security."""
    names = ", ".join([*CREATED, "hermes_forgotten"])
    for privilege, role in connection.exec_driver_sql(_GRANTS).all():
        connection.execute(sa.text(f"GRANT {privilege} ON {names} TO " + role.replace(":", r"\:")))
