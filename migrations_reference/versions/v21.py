"""Background delegations and profile names."""

import sqlalchemy as sa
from alembic import op

revision = "21"
down_revision = "20"


def upgrade() -> None:
    op.create_table(
        "async_delegations",
        sa.Column("delegation_id", sa.Text, primary_key=True, nullable=True),
        sa.Column("origin_session", sa.Text, nullable=False),
        sa.Column("origin_ui_session_id", sa.Text, nullable=False, server_default=sa.text("''")),
        sa.Column("parent_session_id", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("dispatched_at", sa.REAL, nullable=False),
        sa.Column("completed_at", sa.REAL),
        sa.Column("updated_at", sa.REAL, nullable=False),
        sa.Column("event_json", sa.Text),
        sa.Column("result_json", sa.Text),
        sa.Column("delivery_state", sa.Text, nullable=False, server_default=sa.text("'pending'")),
        sa.Column("delivery_attempts", sa.Integer, nullable=False, server_default=sa.text("0")),
        sa.Column("delivered_at", sa.REAL),
        sa.Column("owner_pid", sa.Integer),
        sa.Column("owner_started_at", sa.Integer),
        sa.Column("task_json", sa.Text),
        sa.Column("delivery_claim", sa.Text),
        sa.Column("delivery_claimed_at", sa.REAL),
    )
    op.add_column(
        "sessions", sa.Column("compression_fallback_streak", sa.Integer, nullable=False, server_default=sa.text("0"))
    )
    op.add_column("sessions", sa.Column("profile_name", sa.Text))


def downgrade() -> None:
    op.drop_column("sessions", "profile_name")
    op.drop_column("sessions", "compression_fallback_streak")
    op.drop_table("async_delegations")
