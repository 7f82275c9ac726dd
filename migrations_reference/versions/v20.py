"""Usage for each model."""

import sqlalchemy as sa
from alembic import op

revision = "20"
down_revision = "19"


def upgrade() -> None:
    op.create_table(
        "session_model_usage",
        sa.Column("session_id", sa.Text, sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("billing_provider", sa.Text, primary_key=True, server_default=sa.text("''")),
        sa.Column("billing_base_url", sa.Text, primary_key=True, server_default=sa.text("''")),
        sa.Column("billing_mode", sa.Text, primary_key=True, server_default=sa.text("''")),
        sa.Column("api_call_count", sa.Integer, nullable=False, server_default=sa.text("0")),
        sa.Column("input_tokens", sa.Integer, nullable=False, server_default=sa.text("0")),
        sa.Column("output_tokens", sa.Integer, nullable=False, server_default=sa.text("0")),
        sa.Column("cache_read_tokens", sa.Integer, nullable=False, server_default=sa.text("0")),
        sa.Column("cache_write_tokens", sa.Integer, nullable=False, server_default=sa.text("0")),
        sa.Column("reasoning_tokens", sa.Integer, nullable=False, server_default=sa.text("0")),
        sa.Column("estimated_cost_usd", sa.REAL, nullable=False, server_default=sa.text("0")),
        sa.Column("actual_cost_usd", sa.REAL, nullable=False, server_default=sa.text("0")),
        sa.Column("cost_status", sa.Text),
        sa.Column("cost_source", sa.Text),
        sa.Column("first_seen", sa.REAL),
        sa.Column("last_seen", sa.REAL),
    )


def downgrade() -> None:
    op.drop_table("session_model_usage")
