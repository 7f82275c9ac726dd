"""The four tables."""

from typing import Any

import sqlalchemy as sa
from alembic.operations import Operations

TIME = sa.DateTime(timezone=True)


def _of_session() -> list[sa.Column[Any]]:
    return [
        sa.Column("origin", sa.Text, primary_key=True),
        sa.Column("session_id", sa.Text, primary_key=True),
        sa.Column("ordinal", sa.BigInteger, primary_key=True),
    ]


def upgrade(op: Operations) -> None:
    op.create_table(
        "hermes_sessions",
        sa.Column("origin", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("source", sa.Text),
        sa.Column("model", sa.Text),
        sa.Column("user_id", sa.Text),
        sa.Column("owner_id", sa.Text),
        sa.Column("parent_session_id", sa.Text),
        sa.Column("lineage_kind", sa.Text),
        sa.Column("conversation_id", sa.Text),
        sa.Column("task_root_id", sa.Text),
        sa.Column("cron_job", sa.Text),
        sa.Column("started", TIME),
        sa.Column("ended", TIME),
        sa.Column("last_active", TIME),
        sa.Column("duration", sa.Double),
        sa.Column("end_reason", sa.Text),
        sa.Column("total_tokens", sa.BigInteger),
        sa.Column("cost_usd", sa.Double),
        sa.Column("title", sa.Text),
        sa.Column("fingerprint", sa.Text, nullable=False),
    )
    op.create_table(
        "hermes_usage",
        *_of_session(),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("provider", sa.Text, nullable=False),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("api_calls", sa.BigInteger, nullable=False),
        sa.Column("input_tokens", sa.BigInteger, nullable=False),
        sa.Column("output_tokens", sa.BigInteger, nullable=False),
        sa.Column("cache_read_tokens", sa.BigInteger, nullable=False),
        sa.Column("cache_write_tokens", sa.BigInteger, nullable=False),
        sa.Column("reasoning_tokens", sa.BigInteger, nullable=False),
        sa.Column("total_tokens", sa.BigInteger, nullable=False),
        sa.Column("cost_usd", sa.Double),
        sa.Column("cost_basis", sa.Text, nullable=False),
        sa.Column("from_counters", sa.Boolean, nullable=False),
    )
    op.create_table(
        "hermes_tool_calls",
        *_of_session(),
        sa.Column("message_id", sa.BigInteger),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("call_id", sa.Text),
        sa.Column("name", sa.Text),
        sa.Column("called", TIME),
        sa.Column("result_message_id", sa.BigInteger),
        sa.Column("failed", sa.Boolean),
        sa.Column("is_undone", sa.Boolean, nullable=False),
        sa.Column("arguments", sa.Text),
        sa.Column("result", sa.Text),
    )
    op.create_table(
        "hermes_messages",
        *_of_session(),
        sa.Column("id", sa.BigInteger),
        sa.Column("role", sa.Text),
        sa.Column("sent", TIME),
        sa.Column("tool_call_id", sa.Text),
        sa.Column("tool_name", sa.Text),
        sa.Column("finish_reason", sa.Text),
        sa.Column("text", sa.Text),
    )
