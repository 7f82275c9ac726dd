"""Sessions and messages."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("id", sa.Text, primary_key=True, nullable=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text),
        sa.Column("model", sa.Text),
        sa.Column("model_config", sa.Text),
        sa.Column("system_prompt", sa.Text),
        sa.Column("parent_session_id", sa.Text, sa.ForeignKey("sessions.id")),
        sa.Column("started_at", sa.REAL, nullable=False),
        sa.Column("ended_at", sa.REAL),
        sa.Column("end_reason", sa.Text),
        sa.Column("message_count", sa.Integer, server_default=sa.text("0")),
        sa.Column("tool_call_count", sa.Integer, server_default=sa.text("0")),
        sa.Column("input_tokens", sa.Integer, server_default=sa.text("0")),
        sa.Column("output_tokens", sa.Integer, server_default=sa.text("0")),
    )
    op.create_table(
        "messages",
        sa.Column("id", sa.Integer, primary_key=True, nullable=True),
        sa.Column("session_id", sa.Text, sa.ForeignKey("sessions.id"), nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("content", sa.Text),
        sa.Column("tool_call_id", sa.Text),
        sa.Column("tool_calls", sa.Text),
        sa.Column("tool_name", sa.Text),
        sa.Column("timestamp", sa.REAL, nullable=False),
        sa.Column("token_count", sa.Integer),
        sqlite_autoincrement=True,
    )
    op.create_table("schema_version", sa.Column("version", sa.Integer, nullable=False))
    op.execute("INSERT INTO schema_version VALUES (1)")


def downgrade() -> None:
    op.drop_table("schema_version")
    op.drop_table("messages")
    op.drop_table("sessions")
