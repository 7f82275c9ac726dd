"""Activity, pins and display."""

import sqlalchemy as sa
from alembic import op

revision = "23"
down_revision = "22"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("last_activity_at", sa.REAL))
    op.add_column("sessions", sa.Column("last_activity_description", sa.Text))
    op.add_column("sessions", sa.Column("last_activity_provenance", sa.Text))
    op.add_column(
        "sessions", sa.Column("compression_ineffective_count", sa.Integer, nullable=False, server_default=sa.text("0"))
    )
    op.add_column("sessions", sa.Column("pinned", sa.Integer, nullable=False, server_default=sa.text("0")))
    op.add_column("messages", sa.Column("display_kind", sa.Text))
    op.add_column("messages", sa.Column("display_metadata", sa.Text))
    op.add_column(
        "async_delegations", sa.Column("origin_session_id", sa.Text, nullable=False, server_default=sa.text("''"))
    )


def downgrade() -> None:
    op.drop_column("async_delegations", "origin_session_id")
    op.drop_column("messages", "display_metadata")
    op.drop_column("messages", "display_kind")
    op.drop_column("sessions", "pinned")
    op.drop_column("sessions", "compression_ineffective_count")
    op.drop_column("sessions", "last_activity_provenance")
    op.drop_column("sessions", "last_activity_description")
    op.drop_column("sessions", "last_activity_at")
